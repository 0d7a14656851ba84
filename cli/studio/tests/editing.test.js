import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";

import { apply, openSteps, stored } from "./corrections.js";
import { Lab, press, says, shows, spans } from "./lab.js";

async function editing(t, first, last) {
  const lab = new Lab(t);
  lab.curateMade("numbered");
  const { url } = await lab.serve("corpus");
  return { lab, url, page: await openSteps(lab, url, "numbered-0000", first, last) };
}

const tile = (page, name) => page.locator(".tiles > *").filter({ hasText: name });

test("Exclude excludes a selection that begins in excluded steps, and Apply reports it", async (t) => {
  const { lab, url, page } = await editing(t, 10, 19);
  await press(page, "x");
  await says(page, "Saved steps 10–19: Excluded");
  const next = await openSteps(lab, url, "numbered-0000", 15, 29);
  await press(next, "x");
  await says(next, "Saved steps 15–29: Excluded");
  await apply(next);
  assert.deepEqual(
    spans(lab.table("steps"), (row) => row.flags.includes("excluded")),
    [["numbered-0000", 10, 29]],
  );
  await tile(next, "Steps excluded").getByText("20", { exact: true }).waitFor();
  await next.getByRole("region", { name: "Excluded" }).getByText("steps 10–29").waitFor();
});

test("a blank task is refused, and Apply reports a task", async (t) => {
  const { lab, page } = await editing(t, 10, 109);
  await press(page, "t");
  await page.keyboard.type("  \n");
  assert.equal(await page.getByRole("dialog").count(), 1);
  await page.keyboard.type("find the key\n");
  await says(page, "find the key");
  assert.deepEqual(
    stored(lab).map(({ task }) => task),
    ["find the key"],
  );
  await apply(page);
  await page.getByRole("region", { name: "Tasks given" }).getByText("find the key").waitFor();
});

test("a double click on Remove removes one correction, and undo brings it back", async (t) => {
  const { lab, page } = await editing(t, 10, 19);
  await press(page, "u", "x");
  await says(page, "Excluded");
  const before = stored(lab);
  await page.getByRole("button", { name: "Remove" }).first().dblclick({ delay: 150 });
  await says(page, "Removed the correction");
  await press(page, "z");
  await says(page, "Undid");
  assert.deepEqual(stored(lab), before);
});

test("a key first shows a selection that is off screen", async (t) => {
  const { lab, page } = await editing(t, 10, 19);
  await press(page, "End", "+", "+", "u");
  await says(page, "selected off screen");
  await shows(page, 10);
  assert.ok(!fs.existsSync(lab.path("corpus/corrections")));
  await press(page, "u");
  await says(page, "Saved steps 10–19: GUI");
});

test("a removed correction is not shown as in force, and every page says that edits wait", async (t) => {
  const { lab, url, page: first } = await editing(t, 10, 19);
  await press(first, "u");
  await says(first, "Saved");
  await apply(first);
  const page = await openSteps(lab, url, "numbered-0000", 10, 19);
  await page.getByText("by correction").waitFor();
  await page.getByRole("button", { name: "Remove" }).click();
  await page.getByText("no mode until Apply").waitFor();
  assert.equal(await page.getByText("by correction").count(), 0);
  for (const view of ["corpus", "episodes", "review"]) {
    const other = await lab.open(`${url}#${view}?in=corpus`);
    await other.getByRole("status").getByText("wait to be applied").waitFor();
  }
});

test("an error goes once the action has succeeded", async (t) => {
  const { lab, url, page } = await editing(t, 10, 19);
  const other = await openSteps(lab, url, "numbered-0000", 30, 39);
  await press(other, "u");
  await says(other, "Saved");
  await press(page, "g");
  await says(page, "Nothing was saved");
  await press(page, "g");
  await says(page, "Saved steps 10–19");
  assert.equal(await page.locator("#toast .error").count(), 0);
});

test("a recording's page shows typed text, and one key erases it", async (t) => {
  const lab = new Lab(t);
  lab.makeRecordings();
  const hasPassword = () =>
    lab.python(
      "import sys, pyarrow as pa; print('KeyY' in str(pa.ipc.open_stream(sys.argv[1]).read_all().to_pydict()))",
      "made/typed/events/000000.arrows",
    );
  assert.equal(hasPassword(), "True\n");
  const page = await lab.open((await lab.serve("made/typed")).url);
  const card = page.getByRole("region", { name: "Typed text" });
  await card.waitFor();
  await press(page, "x");
  await page.getByRole("dialog").getByRole("button", { name: "Erase" }).click();
  await says(page, "Erased 1 span");
  await card.waitFor({ state: "detached" });
  assert.equal(hasPassword(), "False\n");
  lab.playtrace("verify", "made/typed");
});
