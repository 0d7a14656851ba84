// Helpers that make, apply and read back the corrections of a test's `corpus`.

import fs from "node:fs";

import { press, waitForStep } from "./harness.js";

export async function apply(page) {
  await press(page, "a");
  await page
    .getByText("Recordings labelled again")
    .waitFor()
    .catch(async (cause) => {
      const shown = await page.locator("body").innerText();
      throw new Error(`Apply did not finish. The page shows:\n${shown}`, { cause });
    });
  await page.getByText("The tables have every correction").waitFor();
}

export async function openSteps(harness, url, id, first, last) {
  const page = await harness.open(
    `${url}#episode?in=corpus&id=${id}&step=${first}&from=${first}&to=${last}`,
  );
  await waitForStep(page, first);
  return page;
}

export function stored(harness) {
  const files = fs.readdirSync(harness.path("corpus/corrections"));
  const lines = files.flatMap((name) =>
    fs.readFileSync(harness.path("corpus/corrections", name), "utf8").split("\n"),
  );
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}
