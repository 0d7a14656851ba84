// Making, applying and reading back the corrections of a lab's `corpus`.

import fs from "node:fs";

import { press, shows } from "./lab.js";

export async function apply(page) {
  await press(page, "a");
  await page.getByText("Recordings labelled again").waitFor();
  await page.getByText("The tables have every correction").waitFor();
}

export async function openSteps(lab, url, id, first, last) {
  const page = await lab.open(
    `${url}#episode?in=corpus&id=${id}&step=${first}&from=${first}&to=${last}`,
  );
  await shows(page, first);
  return page;
}

export function stored(lab) {
  const files = fs.readdirSync(lab.path("corpus/corrections"));
  const lines = files.flatMap((name) =>
    fs.readFileSync(lab.path("corpus/corrections", name), "utf8").split("\n"),
  );
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}
