import assert from "node:assert/strict";
import test from "node:test";

import { apply, openSteps, stored } from "./support/corrections.js";
import { Harness, press, spans, waitForToast } from "./support/harness.js";

const isGui = (row) => row.mode === "gui";

test("a correction spreads to look-alike pictures, and the studio shows what that changed", async (t) => {
  const harness = new Harness(t);
  harness.curateSynthetic("notices");
  const notices = [
    ["a-0000", 80, 109],
    ["a-0000", 200, 219],
    ["b-0000", 80, 109],
    ["b-0000", 200, 219],
  ];
  assert.deepEqual(spans(harness.table("steps"), isGui), notices);
  const { url } = await harness.serve("corpus");
  const page = await openSteps(harness, url, "a-0000", 80, 109);
  await press(page, "g");
  await waitForToast(page, "Saved steps 80–109: Gameplay");
  await apply(page);

  const listed = (cause) =>
    page.getByRole("region", { name: cause }).getByRole("link").allTextContents();
  assert.deepEqual(await listed("By corrections"), ["a-0000GUI → Gameplaysteps 80–109, 1.5 s"]);
  assert.deepEqual(await listed("By look-alike pictures"), [
    "b-0000GUI → Gameplaysteps 80–109, 1.5 s",
    "a-0000GUI → Gameplaysteps 200–219, 1 s",
    "b-0000GUI → Gameplaysteps 200–219, 1 s",
  ]);
  assert.deepEqual(spans(harness.table("steps"), isGui), []);

  await page.getByRole("region", { name: "By corrections" }).getByRole("link").click();
  await page.getByRole("button", { name: "Remove" }).click();
  await page.getByRole("region", { name: "Corrections" }).waitFor({ state: "detached" });
  await apply(page);
  assert.equal((await listed("By removed corrections")).length, 1);
  assert.deepEqual(spans(harness.table("steps"), isGui), notices);
});

test("exclusions and tasks take one key, undo goes back in order, and a kill loses none", async (t) => {
  const harness = new Harness(t);
  harness.curateSynthetic("numbered");
  const first = await harness.serve("corpus");
  const page = await openSteps(harness, first.url, "numbered-0001", 10, 150);
  await press(page, "x", "t");
  await page.keyboard.type("go “up”, azur\n");
  await waitForToast(page, "azur");
  await press(page, "u", "g", "z", "z", "End", "i", "x");
  await waitForToast(page, "Saved step 209: Excluded");
  await first.stop("SIGKILL");
  await press(page, "u");
  await waitForToast(page, "The studio does not answer");
  assert.equal(stored(harness).length, 3);

  const again = await harness.open(`${(await harness.serve("corpus")).url}#changes?in=corpus`);
  await again.getByText("1 recording with edits that are saved").waitFor();
  await apply(again);
  assert.deepEqual(
    spans(harness.table("steps"), (row) => row.flags.includes("excluded")),
    [
      ["numbered-0001", 10, 150],
      ["numbered-0001", 209, 209],
    ],
  );
  assert.deepEqual(
    harness.table("episodes").map((row) => row.task),
    ["", "go “up”, azur"],
  );
  harness.playtrace("verify", "corpus");
});

test("a tab overwrites nothing that it has not seen", async (t) => {
  const harness = new Harness(t);
  harness.curateSynthetic("numbered");
  const { url } = await harness.serve("corpus");
  const second = await harness.serve("corpus");
  const one = await openSteps(harness, url, "numbered-0000", 10, 19);
  const other = await openSteps(harness, url, "numbered-0000", 15, 24);
  const elsewhere = await openSteps(harness, second.url, "numbered-0000", 15, 24);
  const modes = () => stored(harness).map(({ mode }) => mode);
  await press(one, "u");
  await waitForToast(one, "Saved");
  for (const page of [other, elsewhere]) {
    await press(page, "g");
    await waitForToast(page, "Nothing was saved");
    await page.getByRole("button", { name: "steps 10–19" }).waitFor();
  }
  assert.deepEqual(modes(), ["gui"]);

  await press(other, "g");
  await waitForToast(other, "Saved steps 15–24");
  await press(one, "z");
  await waitForToast(one, "Nothing was saved");
  assert.deepEqual(modes(), ["gui", "gameplay"]);

  harness.playtrace("curate", "made/numbered", "--out", "corpus", "--rate", "10");
  for (let attempt = 0; attempt < 2; attempt++) {
    await other.locator("#toast p").evaluateAll((all) => all.forEach((toast) => toast.remove()));
    await press(other, "u");
    await waitForToast(other, "curated again");
  }
  assert.deepEqual(modes(), ["gui", "gameplay"]);
});

test("the Apply page outlasts requests that fail", async (t) => {
  const harness = new Harness(t);
  harness.curateSynthetic("numbered");
  const page = await openSteps(harness, (await harness.serve("corpus")).url, "numbered-0000", 0, 9);
  await page.route("**/api/status?*", (route) => route.abort());
  await press(page, "x", "a");
  await page.getByRole("alert").getByText("The studio does not answer").waitFor();
  await page.unrouteAll();
  await page.getByText("Recordings labelled again").waitFor();
  assert.equal(await page.getByRole("alert").count(), 0);
});

test("an episode that is being left does not write its address back", async (t) => {
  const harness = new Harness(t);
  harness.curateSynthetic("numbered");
  const page = await openSteps(harness, (await harness.serve("corpus")).url, "numbered-0000", 0, 9);
  // On a busy machine, the timer that writes the address can fire just before `hashchange` does.
  await page.evaluate(() => {
    const { setTimeout, dispatchEvent, KeyboardEvent, location } = globalThis;
    const timers = [];
    globalThis.setTimeout = (callback) => timers.push(callback);
    dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
    globalThis.setTimeout = setTimeout;
    location.assign("#changes?in=corpus");
    timers.forEach((callback) => callback());
  });
  await page.getByText("Nothing to apply").waitFor();
});
