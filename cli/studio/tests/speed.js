// Times the studio on a corpus from `playtrace-bench studio-hours`:
// `scripts/test-studio node tests/speed.js CORPUS`, with an absolute path.

import path from "node:path";

import { Harness, waitForStep } from "./support/harness.js";

const RUNS = 5;
const corpus = process.argv[2];
const cleanUps = [];
const harness = new Harness({ after: (cleanUp) => cleanUps.push(cleanUp) });
const page = await harness.open("about:blank");
const seconds = {};

async function time(name, work) {
  const began = performance.now();
  await work();
  (seconds[name] ??= []).push((performance.now() - began) / 1000);
}

for (let run = 0; run < RUNS; run++) {
  let studio;
  await time("from the command to the overview", async () => {
    studio = await harness.serve(corpus);
    await page.goto(studio.url);
    await page.getByRole("region", { name: "Mouse motion" }).waitFor();
  });
  const visit = (hash) =>
    page.goto(`${studio.url}#${hash}&in=${encodeURIComponent(path.basename(corpus))}`);
  const began = performance.now();
  // While the tables are still being read, and each in a page that is loaded afresh.
  for (const [name, number, step] of [
    ["an episode of five minutes", 3000 + run, 4321],
    ["an episode of an hour", 100 + run, 54321],
  ]) {
    await page.goto("about:blank");
    await time(name, async () => {
      await visit(`episode?id=generated-${String(number).padStart(6, "0")}-0000&step=${step}`);
      await waitForStep(page, step);
    });
  }
  await time("the episodes behind a figure", async () => {
    await visit("episodes?mode=gameplay&held=KeyW");
    await page.locator(".thumbnail").first().waitFor();
  });
  await visit("corpus?");
  await page.getByText("counts in a logged step").waitFor();
  (seconds["then, until motion is complete"] ??= []).push((performance.now() - began) / 1000);
  await studio.stop("SIGINT");
}

for (const [name, all] of Object.entries(seconds)) {
  const sorted = all.toSorted((a, b) => a - b).map((value) => value.toFixed(2));
  console.log(`${name}: median ${sorted[RUNS >> 1]} s, longest ${sorted.at(-1)} s`);
}
await cleanUps[0]();
