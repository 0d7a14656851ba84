import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";

import { Harness, waitForStep } from "./support/harness.js";

/** Flags steps 0–9 of an export as inferred and 10–19 as missing, as `label` would leave them. */
const FLAG_EXPORT = `
import glob, json, pyarrow as pa, pyarrow.parquet as pq
path, = glob.glob("exported/data/*/*.parquet")
table = pq.read_table(path)
steps = [json.loads(text) for text in table["playtrace.step_v1"].to_pylist()]
for step in steps[:10]:
    step.update(flags=["inferred_input"], input_confidence=0.75)
for step in steps[10:20]:
    step.update(flags=["missing_input"])
at = table.schema.get_field_index("playtrace.step_v1")
pq.write_table(table.set_column(at, "playtrace.step_v1", pa.array(map(json.dumps, steps))), path)`;

const IDM_SCORES = {
  step: 7,
  keys: [
    { name: "KeyW", mode: "gameplay", steps_down: 9, model: 0.9, commonest: null, past_only: 0.5 },
  ],
  axes: [
    {
      name: "mouse right",
      mode: "gui",
      model: { r: 0.95, scale: 1.1 },
      commonest: { r: null, scale: null },
      past_only: { r: 0.25, scale: 0.5 },
    },
  ],
  macro_f1: { model: 0.9, commonest: null, past_only: 0.5 },
};

test("input that was not logged is shown as such, and so are the scores of its model", async (t) => {
  const harness = new Harness(t);
  harness.copy("fixtures/v4/corpus", "logged");
  harness.playtrace("export", "logged", "--format", "lerobot-v3", "--out", "exported");
  harness.python(FLAG_EXPORT);
  harness.playtrace("curate", "exported", "--out", "corpus", "--size", "48x48");
  harness.copy("fixtures/v2/run", "idm");
  const header = JSON.parse(fs.readFileSync(harness.path("idm/run.json")));
  fs.writeFileSync(harness.path("idm/run.json"), JSON.stringify({ ...header, model: "idm" }));
  fs.rmSync(harness.path("idm/eval"), { recursive: true });
  fs.mkdirSync(harness.path("idm/eval"));
  fs.writeFileSync(harness.path("idm/eval/scores.json"), JSON.stringify(IDM_SCORES));

  const page = await harness.open((await harness.serve("corpus", "idm")).url);
  await page.evaluate(() => location.assign("#corpus?in=corpus"));
  await page.getByRole("region", { name: "Input", exact: true }).getByText("inferred").click();
  await page.locator(".gallery a").click();
  await waitForStep(page, 0);
  await page.getByText("A model inferred this input, with a confidence of 0.75.").waitFor();
  for (let step = 0; step < 10; step++) await page.keyboard.press("ArrowRight");
  await page.getByText("This step's input is not known.").waitFor();

  await page.evaluate(() => location.assign("#recordings?in=corpus"));
  await page.getByRole("cell", { name: /% inferred, .*% missing/ }).waitFor();

  await page.evaluate(() => location.assign("#runs?in=idm"));
  const lastRow = async (name) => {
    const row = page.getByRole("region", { name }).getByRole("row").last();
    await row.waitFor();
    return (await row.getByRole("cell").allTextContents()).join("|");
  };
  assert.equal(await lastRow("Keys: idm"), "Macro F1|||0.900|–|0.500");
  assert.equal(await lastRow("Axes: idm"), "mouse right|GUI|0.950 (1.100)|– (–)|0.250 (0.500)");
});
