import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";

import { Harness, TESTBED } from "./support/harness.js";

function points(page, run) {
  return page
    .getByRole("img", { name: "loss", exact: true })
    .locator(`[data-name="${run}"] circle`);
}

test("runs stand side by side, and their curves and evaluations arrive live", async (t) => {
  const harness = new Harness(t);
  harness.copy("fixtures/v1/run", "runs/old");
  harness.copy("fixtures/v1/eval", "runs/old/eval");
  harness.copy("fixtures/v2/run", "runs/new");
  const metrics = harness.path("runs/old/metrics.jsonl");
  const lines = fs.readFileSync(metrics, "utf8").split(/(?<=\n)/);
  fs.writeFileSync(metrics, lines.slice(0, 5).join("") + lines[5].slice(0, 20));
  const page = await harness.open((await harness.serve("runs")).url);
  await page.getByRole("link", { name: "old" }).click();
  await page.getByRole("checkbox", { name: "new" }).click();
  await points(page, "new").first().waitFor();
  assert.equal(await points(page, "old").count(), 5);
  await page
    .getByRole("region", { name: "Real against predicted: old" })
    .getByLabel("Step", { exact: true })
    .waitFor();
  fs.writeFileSync(metrics, lines.join(""));
  await points(page, "old")
    .nth(lines.length - 1)
    .waitFor();

  const scores = JSON.parse(harness.playtrace("eval", "runs/new", "--json"));
  const examples = page.getByRole("region", { name: "Real against predicted: new" });
  await examples.getByLabel("Step").fill("7");
  const stored = JSON.parse(fs.readFileSync(harness.path("runs/new/eval/examples.json")));
  const held = stored.windows[0].futures.flatMap(({ steps }) => steps[7].held);
  assert.deepEqual(await examples.locator(".action kbd").allTextContents(), held);
  const pictures = await examples
    .locator("canvas")
    .evaluateAll((all) => all.map((item) => item.toDataURL()));
  assert.equal(new Set(pictures).size, 3);
  await page
    .getByRole("cell", { name: scores.motion_error.toFixed(3) })
    .first()
    .waitFor();

  harness.playtrace("eval", "runs/new", "--lasi");
  await page
    .getByRole("region", { name: "LASI: new" })
    .getByText("shrink", { exact: true })
    .waitFor();
  await page.getByRole("region", { name: "LASI: old" }).getByText("Not measured").waitFor();

  fs.writeFileSync(harness.path("runs/old/eval/scores.json"), "{");
  await page.getByRole("alert").getByText("scores.json is damaged").waitFor();
  assert.equal(await points(page, "old").count(), lines.length);
});

test("scores of different play stand apart with their baselines, and follow a new eval", async (t) => {
  const harness = new Harness(t);
  for (const name of ["one", "two"]) harness.copy("fixtures/v2/run", `runs/${name}`);
  harness.playtrace("curate", `${TESTBED}/recording`, "--out", "other", "--size", "32x32");
  for (const name of ["one", "two"]) harness.playtrace("eval", `runs/${name}`);
  const page = await harness.open((await harness.serve("runs")).url);
  await page.getByRole("link", { name: "one" }).click();
  await page.getByRole("checkbox", { name: "two" }).click();
  const tables = page.getByRole("region", { name: "Held-out scores" });
  await tables.getByRole("columnheader", { name: "two" }).waitFor();
  assert.equal(await tables.count(), 1);
  const real = page.getByRole("region", { name: "Real against predicted: two" }).locator("canvas");
  const picture = () => real.first().evaluate((canvas) => canvas.toDataURL());
  const before = await picture();

  harness.playtrace("eval", "runs/two", "--corpus", "other");
  await page.getByText("not scored on the same frames").waitFor();
  assert.equal(await tables.getByRole("columnheader", { name: /constant/i }).count(), 2);
  while ((await picture()) === before) await page.waitForTimeout(100);
});
