import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";

import { Harness, burntNumber, press, waitForStep, waitForToast } from "./support/harness.js";

/** The first frame and the length of each episode of the numbered recording. */
const EPISODES = [
  [0, 157],
  [190, 210],
];

async function expectFrame(page, step, frame) {
  await waitForStep(page, step);
  assert.equal(await burntNumber(page), frame, `the picture of step ${step}`);
  assert.match(await page.locator(".numbers").textContent(), new RegExp(`^dx ${frame}\n`));
}

async function expectEveryEndAndSeek(page) {
  for (const [first, steps] of EPISODES) {
    await expectFrame(page, 0, first);
    const moves = [
      ["End", steps - 1],
      ["ArrowRight", steps - 1],
      ["ArrowLeft", steps - 2],
      ["Shift+ArrowLeft", steps - 22],
      ["Home", 0],
      ["ArrowLeft", 0],
      ...Array.from({ length: 17 }, (_, step) => ["ArrowRight", step + 1]),
    ];
    for (const [key, step] of moves) {
      await press(page, key);
      await expectFrame(page, step, first + step);
    }
    const timeline = page.getByRole("img", { name: "Timeline" });
    const { width } = await timeline.boundingBox();
    for (const step of [129, 130, 15, 16, 79, 80, 143, 3]) {
      await timeline.click({ position: { x: ((step + 0.5) * width) / steps, y: 10 } });
      await expectFrame(page, step, first + step);
    }
    await press(page, "j");
  }
}

test("a corpus's picture is the step's own at both ends and after seeks", async (t) => {
  const harness = new Harness(t);
  harness.curateSynthetic("numbered");
  const { url } = await harness.serve("corpus");
  await expectEveryEndAndSeek(await harness.open(`${url}#episode?in=corpus&id=numbered-0000`));
});

test("a recording's picture is the step's own at both ends and after seeks", async (t) => {
  const harness = new Harness(t);
  harness.writeRecordings();
  const page = await harness.open((await harness.serve("made/numbered")).url);
  await page.getByRole("link", { name: "Episode 1" }).click();
  await expectEveryEndAndSeek(page);
});

test("an address names a step, at any rate, and playing and zooming keep in step", async (t) => {
  const harness = new Harness(t);
  harness.curateSynthetic("numbered", "--rate", "7");
  const rows = harness.table("steps").filter((row) => row.episode_id === "numbered-0001");
  const frameOf = (step) => (rows[step].frame_t_ns - 1e12) / 50e6;
  const { url } = await harness.serve("corpus");
  const page = await harness.open(`${url}#episode?in=corpus&id=numbered-0001&step=33`);
  await waitForStep(page, 33);
  assert.equal(await burntNumber(page), frameOf(33));

  await press(page, "+", "+", "ArrowRight");
  await page.waitForURL(/step=34/);
  assert.equal(await page.locator(".minimap i").evaluate(({ style }) => style.width), "25%");
  const other = await harness.open(page.url());
  await waitForStep(other, 34);
  assert.equal(await burntNumber(other), frameOf(34));

  await other.getByLabel("Speed").selectOption("4");
  await press(other, "Space");
  await waitForStep(other, rows.length - 1);
  assert.equal(await burntNumber(other), frameOf(rows.length - 1));
});

test("the overlay lights what the step holds, and no more", async (t) => {
  const harness = new Harness(t);
  harness.curateSynthetic("numbered");
  const { url } = await harness.serve("corpus");
  const page = await harness.open("about:blank");
  for (const [episode, step, held] of [
    [0, 19, []],
    [0, 50, ["KeyW", "KeyP"]],
    [0, 51, ["KeyW"]],
    [1, 110, ["south"]],
  ]) {
    await page.goto(`${url}#episode?in=corpus&id=numbered-000${episode}&step=${step}`);
    await waitForStep(page, step);
    const lit = page.locator(".devices .down");
    assert.deepEqual(await lit.evaluateAll((all) => all.map((item) => item.dataset.control)), held);
  }
});

test("a tester erases a span, and another tab's stale cut is refused", async (t) => {
  const harness = new Harness(t);
  harness.writeRecordings();
  const { url } = await harness.serve("made");
  const address = `${url}#episode?in=numbered&id=Episode+1&step=45`;
  const page = await harness.open(address);
  const stale = await harness.open(`${address}&from=100&to=110`);
  await Promise.all([waitForStep(page, 45), waitForStep(stale, 45)]);
  const log = harness.path("made/numbered/events/000000.arrows");
  const before = fs.readFileSync(log);

  await press(page, "i", ...Array(7).fill("ArrowRight"), "o", "x");
  await page.getByRole("dialog", { name: "Erase 1.8 s?" }).waitFor();
  await press(page, "Enter");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.deepEqual(fs.readFileSync(log), before, "Enter cancels");
  await press(page, "x");
  await page.getByRole("dialog").getByRole("button", { name: "Erase" }).click();
  await page.getByRole("link", { name: "Episode 3" }).waitFor();
  await page.getByRole("link", { name: "Episode 2" }).click();
  await expectFrame(page, 0, 80);

  await press(stale, "x");
  await waitForToast(stale, "The recording has changed");
  harness.playtrace("curate", "made/numbered", "--out", "corpus");
  const rows = harness.table("steps");
  assert.equal(rows.length, 367 - 35);
  assert.ok(!rows.some((row) => row.keys.includes("KeyP")));
});

test("a damaged video costs its pictures and nothing else", async (t) => {
  const harness = new Harness(t);
  harness.curateSynthetic("numbered");
  const [{ video }] = harness.table("episodes");
  fs.truncateSync(harness.path("corpus", video), 100);
  const { url } = await harness.serve("corpus");
  const page = await harness.open(`${url}#episode?in=corpus&id=numbered-0000&step=50`);
  await waitForStep(page, 50);
  assert.match(await page.locator(".notice").textContent(), /curate its recording again.*\.mp4/);
  assert.equal(await page.locator(".devices .down").count(), 2);

  await page.goto(`${url}#episode?in=corpus&id=numbered-0009`);
  await page.getByRole("alert").getByText("has no episode numbered-0009").waitFor();
});
