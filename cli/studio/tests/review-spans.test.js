import assert from "node:assert/strict";
import test from "node:test";

import { apply, openSteps, stored } from "./support/corrections.js";
import { doubt } from "./support/doubt.js";
import { Harness, press, spans, waitForStep, waitForToast } from "./support/harness.js";

/** Opens a queue of a-0000's steps 10–59, b-0000's steps 120–139, and a-0000's steps 230–233. */
async function reviewing(t) {
  const harness = new Harness(t);
  harness.curateSynthetic("notices");
  doubt(
    harness,
    ["a-0000", 10, 29, 0.9],
    ["a-0000", 30, 59, 0.7],
    ["a-0000", 60, 69, 0.95],
    ["a-0000", 230, 233, 0.5],
    ["b-0000", 120, 139, 0.6],
  );
  const { url } = await harness.serve("corpus");
  const page = await harness.open(`${url}#review?in=corpus&part=spans`);
  await waitForStep(page, 35);
  return { harness, url, page };
}

const row = (page, index) => page.locator(".queue button").nth(index);
const waitForState = (page, index, state) =>
  row(page, index).getByText(state, { exact: true }).waitFor();

test("spans are merged and ranked, keep their states over a reload, and come to an end", async (t) => {
  const { harness, page } = await reviewing(t);
  assert.deepEqual(await page.locator(".queue button").allTextContents(), [
    "Gameplay78% sure2.5 s · a-0000Unanswered",
    "Gameplay60% sure1 s · b-0000Unanswered",
    "Gameplay50% sure0.2 s · a-0000Unanswered",
  ]);
  await press(page, "Enter");
  await waitForStep(page, 130);
  await waitForState(page, 0, "Confirmed");
  await press(page, "z");
  await waitForStep(page, 35);
  await waitForState(page, 0, "Unanswered");
  assert.deepEqual(stored(harness), []);

  await press(page, "Enter");
  await waitForStep(page, 130);
  await press(page, "u");
  await waitForStep(page, 232);
  await page.reload();
  await waitForStep(page, 232);
  await waitForState(page, 0, "Confirmed");
  await waitForState(page, 1, "Flipped");
  await waitForState(page, 1, "saved, not applied");
  await page.getByText("2 of 3 spans answered").waitFor();
  await press(page, "x");
  await waitForState(page, 2, "Excluded");
  await page.getByText("The spans are finished").waitFor();

  await apply(page);
  assert.deepEqual(
    spans(harness.table("steps"), (step) => step.mode_source === "correction"),
    [
      ["a-0000", 10, 59],
      ["b-0000", 120, 139],
    ],
  );
});

test("a span is answered only once all its steps are, in whichever tab", async (t) => {
  const { harness, url, page } = await reviewing(t);
  const other = await openSteps(harness, url, "a-0000", 10, 29);
  await press(other, "u");
  await page.getByRole("button", { name: "steps 10–29" }).waitFor();
  await waitForState(page, 0, "Unanswered");

  await press(page, "Escape", "i", ...Array(5).fill("ArrowLeft"), "i");
  await press(page, "Shift+ArrowRight", "Shift+ArrowRight", "o", "g");
  await waitForState(page, 0, "Corrected");
  await waitForStep(page, 130);
  await other.reload();
  await other.getByRole("button", { name: "Remove" }).first().click();
  await waitForState(page, 0, "Unanswered");
});

test("the spans of a screen leave the queue as soon as the screen is answered", async (t) => {
  const { harness, page } = await reviewing(t);
  const { screen } = harness
    .table("steps")
    .find((step) => step.step === 130 && step.episode_id === "b-0000");
  await page.getByRole("link", { name: "1. Screens" }).click();
  await page.getByRole("article").first().waitFor();
  for (const more of await page.getByRole("button", { name: /more screens?/ }).all())
    await more.click();
  const card = page.getByRole("article", { name: screen });
  await card.getByRole("button", { name: "Confirm" }).click();
  await press(page, "s");
  await page.getByText("These spans are the most likely").waitFor();
  await page.getByText(/spans? answered|The spans are finished/).waitFor();
  assert.equal(await page.locator(".queue").getByText("1 s · b-0000").count(), 0);
});

test("a double click on a label in Review labels one span", async (t) => {
  const { harness, page } = await reviewing(t);
  await page.getByRole("button", { name: /^u?\s*GUI\s*u?$/ }).dblclick({ delay: 150 });
  await row(page, 1).and(page.locator("[aria-current]")).waitFor();
  await apply(page);
  assert.equal(stored(harness).length, 1);
});

test("Apply takes its key while Review is loading the next span", async (t) => {
  const { page } = await reviewing(t);
  await page.route("**/api/episode?*", () => {});
  await press(page, "u");
  await waitForToast(page, "Saved");
  await apply(page);
});
