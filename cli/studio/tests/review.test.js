import assert from "node:assert/strict";
import test from "node:test";

import { apply, openSteps, stored } from "./support/corrections.js";
import { Harness, press, spans, waitForToast } from "./support/harness.js";

const isGui = (row) => row.mode === "gui";

/**
 * The curator labels all of the Minetest recording rightly, so it is made poorer. It loses the cursor
 * and the mouse, and capture stalls as the inventory opens and closes.
 */
const DEGRADE = `
import json, pyarrow as pa
path, zero_ns = "evening/events/000000.arrows", json.load(open("evening/recording.json"))["start_ns"]
events = pa.ipc.open_stream(open(path, "rb").read()).read_all()
def stays(kind, t):
    if kind.startswith("frame"):
        return t < 7 or 8.4 < t < 10 or 11.2 < t < 17
    return t < 17 and kind.startswith(("focus", "geometry", "key", "button"))
rows = events.filter([stays(e["kind"], (e["t_ns"] - zero_ns) / 1e9) for e in events.to_pylist()])
with pa.ipc.new_stream(path, rows.schema) as stream:
    stream.write_table(rows)`;

test("review finds an inventory of real Minetest labelled gameplay, and one key mends it", async (t) => {
  const harness = new Harness(t);
  harness.copy("recording", "evening");
  harness.python(DEGRADE);
  harness.playtrace("curate", "evening", "--out", "corpus");
  const [, { episode_id: inventory, steps }] = harness.table("episodes");
  assert.deepEqual(spans(harness.table("steps"), isGui), []);

  const page = await harness.open((await harness.serve("corpus")).url);
  await page.getByRole("link", { name: "Review" }).click();
  const [first, second] = [0, 1].map((index) => page.locator(".queue button").nth(index));
  const offered = page.getByRole("link", { name: inventory });
  await offered.waitFor();
  await page.locator(".facts").getByText("Gameplay").waitFor();
  await press(page, "Enter");
  await offered.waitFor({ state: "detached" });
  assert.equal(await second.getAttribute("aria-current"), "true");
  await press(page, "z");
  await offered.waitFor();
  assert.deepEqual(stored(harness), []);

  // In two parts, and after a click that must not widen what is selected.
  await page.getByRole("img", { name: "Timeline" }).click();
  await press(page, "Home", "ArrowRight", "o", "u");
  await waitForToast(page, "Saved steps 0–1");
  await press(page, "ArrowRight", "i", "End", "o", "u");
  await first.and(page.locator(".settled")).waitFor();
  await apply(page);
  const rows = harness.table("steps");
  assert.deepEqual(spans(rows, isGui), [[inventory, 0, steps - 1]]);
  assert.ok(rows.filter(isGui).every((row) => row.mode_source === "correction"));
  await page.getByRole("link", { name: "Episodes" }).click();
  await page.getByRole("searchbox").fill(inventory.slice(0, 8) + inventory.slice(-5));
  await press(page, "Enter");
  await page.locator(".thumbnail").nth(1).waitFor({ state: "detached" });
  await page.locator(".thumbnail").getByTitle(inventory).waitFor();
  await page.getByRole("link", { name: "Review" }).click();
  await page.getByRole("heading", { name: "Review" }).waitFor();
  assert.equal(await page.locator(".queue").getByText(inventory.slice(-5)).count(), 0);
});

test("a correction teaches the classifier, and the studio shows what that changed", async (t) => {
  const harness = new Harness(t);
  harness.curateSynthetic("notices");
  assert.deepEqual(spans(harness.table("steps"), isGui), []);
  const { url } = await harness.serve("corpus");
  const page = await openSteps(harness, url, "a-0000", 80, 109);
  await press(page, "u");
  await waitForToast(page, "Saved steps 80–109: GUI");
  await apply(page);

  const listed = (cause) =>
    page.getByRole("region", { name: cause }).getByRole("link").allTextContents();
  assert.deepEqual(await listed("By corrections"), ["a-0000Gameplay → GUIsteps 80–109, 1.5 s"]);
  assert.deepEqual(await listed("By the classifier"), [
    "b-0000Gameplay → GUIsteps 80–109, 1.5 s",
    "a-0000Gameplay → GUIsteps 200–219, 1 s",
    "b-0000Gameplay → GUIsteps 200–219, 1 s",
  ]);
  assert.deepEqual(spans(harness.table("steps"), isGui), [
    ["a-0000", 80, 109],
    ["a-0000", 200, 219],
    ["b-0000", 80, 109],
    ["b-0000", 200, 219],
  ]);

  await page.getByRole("region", { name: "By corrections" }).getByRole("link").click();
  await page.getByRole("button", { name: "Remove" }).click();
  await page.getByRole("region", { name: "Corrections" }).waitFor({ state: "detached" });
  await apply(page);
  assert.equal((await listed("By removed corrections")).length, 1);
  assert.deepEqual(spans(harness.table("steps"), isGui), []);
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

test("a double click on a label in Review labels one span", async (t) => {
  const harness = new Harness(t);
  harness.copy("recording", "evening");
  harness.python(DEGRADE);
  harness.playtrace("curate", "evening", "--out", "corpus");
  const page = await harness.open(`${(await harness.serve("corpus")).url}#review?in=corpus`);
  await page.getByRole("button", { name: /^u?\s*GUI\s*u?$/ }).dblclick({ delay: 150 });
  await page.locator(".queue button").nth(1).and(page.locator("[aria-current]")).waitFor();
  await apply(page);
  assert.equal(stored(harness).length, 1);
});
