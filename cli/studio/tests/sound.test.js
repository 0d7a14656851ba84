import assert from "node:assert/strict";
import test from "node:test";

import { Harness, press, waitForStep } from "./support/harness.js";

const STEP_SAMPLES = 2400;
/** The second episode of the numbered recording starts at this frame. */
const FIRST_FRAME = 190;

/** Notes the left channel of each buffer that the page plays, and counts those that it stops. */
function listen() {
  const { start, stop } = globalThis.AudioBufferSourceNode.prototype;
  Object.assign(globalThis, { played: [], stopped: 0 });
  globalThis.AudioBufferSourceNode.prototype.start = function (...times) {
    globalThis.played.push([...this.buffer.getChannelData(0)]);
    start.apply(this, times);
  };
  globalThis.AudioBufferSourceNode.prototype.stop = function () {
    globalThis.stopped += 1;
    stop.apply(this);
  };
}

/** The amplitude in `samples` of the tone that the numbered recording has at `frame`. */
function toneLevel(samples, frame) {
  const radians = (2 * Math.PI * (400 + 100 * ((frame * 37) % 100))) / 48_000;
  const sum = (wave) => samples.reduce((total, value, at) => total + value * wave(radians * at), 0);
  return (2 * Math.hypot(sum(Math.sin), sum(Math.cos))) / samples.length;
}

for (const [folder, episode] of [
  ["corpus", "in=corpus&id=numbered-0001"],
  ["made/numbered", "in=numbered&id=Episode+2"],
]) {
  test(`an episode of ${folder} plays each step's own sound until it is muted`, async (t) => {
    const harness = new Harness(t);
    harness.curateSynthetic("numbered");
    const { url } = await harness.serve(folder);
    const page = await harness.open(`${url}#episode?${episode}`);
    await waitForStep(page, 0);
    await page.evaluate(listen);
    await press(page, "Space");
    const heard = await page.waitForFunction(() => globalThis.played[0]);
    const samples = await heard.jsonValue();
    for (const step of [1, 2, 40, 79]) {
      const own = samples.slice(step * STEP_SAMPLES, (step + 1) * STEP_SAMPLES);
      assert.ok(toneLevel(own, FIRST_FRAME + step) > 0.43, `step ${step}`);
    }
    await press(page, "m");
    await page.getByRole("button", { name: "Unmute" }).waitFor();
    await page.waitForFunction(() => globalThis.stopped === globalThis.played.length);
  });
}
