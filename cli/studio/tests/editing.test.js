import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";

import { apply, openSteps, stored } from "./support/corrections.js";
import { Harness, press, spans, waitForStep, waitForToast } from "./support/harness.js";

async function editing(t, first, last) {
  const harness = new Harness(t);
  harness.curateSynthetic("numbered");
  const { url } = await harness.serve("corpus");
  return { harness, url, page: await openSteps(harness, url, "numbered-0000", first, last) };
}

const tile = (page, name) => page.locator(".tiles > *").filter({ hasText: name });

test("Exclude excludes a selection that begins in excluded steps, and Apply reports it", async (t) => {
  const { harness, url, page } = await editing(t, 10, 19);
  await press(page, "x");
  await waitForToast(page, "Saved steps 10–19: Excluded");
  const next = await openSteps(harness, url, "numbered-0000", 15, 29);
  await press(next, "x");
  await waitForToast(next, "Saved steps 15–29: Excluded");
  await apply(next);
  assert.deepEqual(
    spans(harness.table("steps"), (row) => row.flags.includes("excluded")),
    [["numbered-0000", 10, 29]],
  );
  await tile(next, "Steps excluded").getByText("20", { exact: true }).waitFor();
  await next.getByRole("region", { name: "Excluded" }).getByText("steps 10–29").waitFor();
});

test("a blank task is refused, and Apply reports a task", async (t) => {
  const { harness, page } = await editing(t, 10, 109);
  await press(page, "t");
  await page.keyboard.type("  \n");
  assert.equal(await page.getByRole("dialog").count(), 1);
  await page.keyboard.type("find the key\n");
  await waitForToast(page, "find the key");
  assert.deepEqual(
    stored(harness).map(({ task }) => task),
    ["find the key"],
  );
  await apply(page);
  await page.getByRole("region", { name: "Tasks given" }).getByText("find the key").waitFor();
});

test("a double click on Remove removes one correction, and undo brings it back", async (t) => {
  const { harness, page } = await editing(t, 10, 19);
  await press(page, "u", "x");
  await waitForToast(page, "Excluded");
  const before = stored(harness);
  await page.getByRole("button", { name: "Remove" }).first().dblclick({ delay: 150 });
  await waitForToast(page, "Removed the correction");
  await press(page, "z");
  await waitForToast(page, "Undid");
  assert.deepEqual(stored(harness), before);
});

test("a key first shows a selection that is off screen", async (t) => {
  const { harness, page } = await editing(t, 10, 19);
  await press(page, "End", "+", "+", "u");
  await waitForToast(page, "selected off screen");
  await waitForStep(page, 10);
  assert.ok(!fs.existsSync(harness.path("corpus/corrections")));
  await press(page, "u");
  await waitForToast(page, "Saved steps 10–19: GUI");
});

test("a removed correction is not shown as in force, and every page says that edits wait", async (t) => {
  const { harness, url, page: first } = await editing(t, 10, 19);
  await press(first, "u");
  await waitForToast(first, "Saved");
  await apply(first);
  const page = await openSteps(harness, url, "numbered-0000", 10, 19);
  await page.getByText("by correction").waitFor();
  await page.getByRole("button", { name: "Remove" }).click();
  await page.getByText("no mode until Apply").waitFor();
  assert.equal(await page.getByText("by correction").count(), 0);
  for (const view of ["corpus", "episodes", "review"]) {
    const other = await harness.open(`${url}#${view}?in=corpus`);
    await other.getByRole("status").getByText("wait to be applied").waitFor();
  }
});

test("an error goes once the action has succeeded", async (t) => {
  const { harness, url, page } = await editing(t, 10, 19);
  const other = await openSteps(harness, url, "numbered-0000", 30, 39);
  await press(other, "u");
  await waitForToast(other, "Saved");
  await press(page, "g");
  await waitForToast(page, "Nothing was saved");
  await press(page, "g");
  await waitForToast(page, "Saved steps 10–19");
  assert.equal(await page.locator("#toast .error").count(), 0);
});

test("a recording's page shows typed text, and one key keeps or erases it", async (t) => {
  const harness = new Harness(t);
  harness.writeRecordings();
  const hasPassword = () =>
    harness.python(
      "import sys, pyarrow as pa; print('KeyY' in str(pa.ipc.open_stream(sys.argv[1]).read_all().to_pydict()))",
      "made/typed/events/000000.arrows",
    );
  assert.equal(hasPassword(), "True\n");
  const page = await harness.open((await harness.serve("made/typed")).url);
  const card = page.getByRole("region", { name: "Typed text" });
  await card.waitFor();
  await press(page, "k");
  await card.getByText("You have chosen to keep this text").waitFor();
  assert.equal(hasPassword(), "True\n");
  await press(page, "x");
  await page.getByRole("dialog").getByRole("button", { name: "Erase" }).click();
  await waitForToast(page, "Erased 1 span");
  await card.waitFor({ state: "detached" });
  assert.equal(hasPassword(), "False\n");
  harness.playtrace("verify", "made/typed");
});
