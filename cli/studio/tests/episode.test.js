import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";

import { Lab, burntNumber, press, says, shows } from "./lab.js";

/** The first frame and the length of each episode of the numbered recording. */
const EPISODES = [
  [0, 157],
  [190, 210],
];

async function expectFrame(page, step, frame) {
  await shows(page, step);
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
  const lab = new Lab(t);
  lab.curateMade("numbered");
  const { url } = await lab.serve("corpus");
  await expectEveryEndAndSeek(await lab.open(`${url}#episode?in=corpus&id=numbered-0000`));
});

test("so is a recording's", async (t) => {
  const lab = new Lab(t);
  lab.makeRecordings();
  const page = await lab.open((await lab.serve("made/numbered")).url);
  await page.getByRole("link", { name: "Episode 1" }).click();
  await expectEveryEndAndSeek(page);
});

test("an address names a step, at any rate, and playing and zooming keep in step", async (t) => {
  const lab = new Lab(t);
  lab.curateMade("numbered", "--rate", "7");
  const rows = lab.table("steps").filter((row) => row.episode_id === "numbered-0001");
  const frameOf = (step) => (rows[step].frame_t_ns - 1e12) / 50e6;
  const { url } = await lab.serve("corpus");
  const page = await lab.open(`${url}#episode?in=corpus&id=numbered-0001&step=33`);
  await shows(page, 33);
  assert.equal(await burntNumber(page), frameOf(33));

  await press(page, "+", "+", "ArrowRight");
  await page.waitForURL(/step=34/);
  assert.equal(await page.locator(".whole i").evaluate(({ style }) => style.width), "25%");
  const other = await lab.open(page.url());
  await shows(other, 34);
  assert.equal(await burntNumber(other), frameOf(34));

  await other.getByLabel("Speed").selectOption("4");
  await press(other, "Space");
  await shows(other, rows.length - 1);
  assert.equal(await burntNumber(other), frameOf(rows.length - 1));
});

test("the overlay lights what the step holds, and no more", async (t) => {
  const lab = new Lab(t);
  lab.curateMade("numbered");
  const { url } = await lab.serve("corpus");
  const page = await lab.open(url);
  for (const [episode, step, held] of [
    [0, 19, []],
    [0, 50, ["KeyW", "KeyP"]],
    [0, 51, ["KeyW"]],
    [1, 110, ["south"]],
  ]) {
    await page.goto(`${url}#episode?in=corpus&id=numbered-000${episode}&step=${step}`);
    await shows(page, step);
    const lit = page.locator(".devices .down");
    assert.deepEqual(await lit.evaluateAll((all) => all.map((it) => it.dataset.control)), held);
  }
});

test("a tester erases a span, and another tab's stale cut is refused", async (t) => {
  const lab = new Lab(t);
  lab.makeRecordings();
  const { url } = await lab.serve("made");
  const address = `${url}#episode?in=numbered&id=Episode+1&step=45`;
  const [page, stale] = [await lab.open(address), await lab.open(`${address}&from=100&to=110`)];
  await Promise.all([shows(page, 45), shows(stale, 45)]);
  const log = lab.path("made/numbered/events/000000.arrows");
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
  await says(stale, "The recording has changed");
  lab.playtrace("curate", "made/numbered", "--out", "corpus");
  const rows = lab.table("steps");
  assert.equal(rows.length, 367 - 35);
  assert.ok(!rows.some((row) => row.keys.includes("KeyP")));
});

test("a damaged video costs its pictures and nothing else", async (t) => {
  const lab = new Lab(t);
  lab.curateMade("numbered");
  const [{ video }] = lab.table("episodes");
  fs.truncateSync(lab.path("corpus", video), 100);
  const { url } = await lab.serve("corpus");
  const page = await lab.open(`${url}#episode?in=corpus&id=numbered-0000&step=50`);
  await shows(page, 50);
  assert.match(await page.locator(".notice").textContent(), /curate its recording again.*\.mp4/);
  assert.equal(await page.locator(".devices .down").count(), 2);

  await page.goto(`${url}#episode?in=corpus&id=numbered-0009`);
  await page.getByRole("alert").getByText("has no episode numbered-0009").waitFor();
});
