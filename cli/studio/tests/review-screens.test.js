import assert from "node:assert/strict";
import test from "node:test";

import { apply, stored } from "./support/corrections.js";
import { Harness, press, waitForStep, waitForToast } from "./support/harness.js";

const opposite = (mode) => (mode === "gui" ? "gameplay" : "gui");
const list = (harness) =>
  JSON.parse(harness.playtrace("list", "corpus", "screens", "--json")).screens;
const card = (page, { id }) => page.getByRole("article", { name: id });
const waitForText = (page, screen, text) =>
  card(page, screen).getByText(text, { exact: true }).waitFor();

async function reviewing(t, curate = (harness) => harness.curateSynthetic("notices")) {
  const harness = new Harness(t);
  curate(harness);
  const { url } = await harness.serve("corpus");
  const page = await harness.open(`${url}#review?in=corpus`);
  await page.getByRole("article").first().waitFor();
  return { harness, url, page, screens: list(harness) };
}

test("Review asks about real Minetest's first five screens, and says when that is done", async (t) => {
  const { harness, page, screens } = await reviewing(t, (harness) => {
    harness.copy("recording", "evening");
    harness.playtrace("curate", "evening", "--out", "corpus");
  });
  const asked = screens.slice(0, 5);
  const shown = await page
    .getByRole("article")
    .evaluateAll((all) => all.map((one) => one.ariaLabel));
  assert.deepEqual(
    shown,
    asked.map(({ id }) => `Screen ${id}`),
  );
  await waitForText(page, asked[0], `${(100 * asked[0].share).toFixed(1)}% of the play`);
  await card(page, asked[0])
    .locator("img")
    .evaluate((image) => image.decode());
  await press(page, "m");
  assert.equal(await page.getByRole("article").count(), screens.length);

  // The keys come faster than the answers are saved.
  await press(page, ...asked.map(() => "Enter"));
  await page.getByText("The screens are finished").waitFor();
  assert.deepEqual(
    stored(harness).map(({ mode }) => mode),
    asked.map(({ mode }) => mode),
  );
  await apply(page);
  await page.getByRole("link", { name: "Review" }).click();
  for (const screen of asked) await waitForText(page, screen, "Answered");
  assert.equal(list(harness).filter(({ answered }) => answered).length, asked.length);
});

test("a screen is named, flipped and undone by keys, and reaches the tables by Apply", async (t) => {
  const { harness, page, screens } = await reviewing(t);
  const name = "<b>“map”</b>";
  const screen = screens.findLast(({ game }) => game === "shades");
  await card(
    page,
    screens.find(({ game }) => game === "shades"),
  )
    .getByText("of the play")
    .click();
  await press(page, "m");
  await card(page, screen).getByText("of the play").click();
  await press(page, "n");
  await page.keyboard.type(`${name}\nf`);
  await waitForText(page, screen, "Flipped");
  await press(page, "z");
  await waitForText(page, screen, "Confirmed");
  await press(page, "f");
  await waitForText(page, screen, "Flipped");
  await page.reload();
  for (const text of [name, "Flipped", "saved, not applied"]) await waitForText(page, screen, text);
  assert.equal(stored(harness).length, 2);

  await apply(page);
  await page.getByRole("region", { name: "By answers for screens" }).waitFor();
  const steps = harness.table("steps").filter((step) => step.screen === screen.id);
  assert.ok(steps.length > 0);
  assert.ok(
    steps.every((step) => step.mode === opposite(screen.mode) && step.screen_name === name),
  );

  await page.getByRole("link", { name: "Review" }).click();
  await waitForText(page, screen, "Answered");
  await card(page, screen).getByRole("link").click();
  await waitForStep(page, screen.example.step);
  await page.locator(".facts").getByText(name).waitFor();
  const corrections = page.getByRole("region", { name: "Corrections" });
  for (const left of [2, 1]) {
    assert.equal(await corrections.getByText(/The whole screen is .*, named/).count(), left);
    await corrections.getByRole("button", { name: "Remove" }).last().click();
    await corrections
      .getByRole("button", { name: "Remove" })
      .nth(left - 1)
      .waitFor({ state: "detached" });
  }
  await page.getByRole("link", { name: "Review" }).click();
  await waitForText(page, screen, "Answer removed");
  await apply(page);
  assert.equal(list(harness).find(({ id }) => id === screen.id).answered, false);
});

test("Review shows the answers of another tab and of the terminal, and overwrites neither", async (t) => {
  const {
    harness,
    url,
    page,
    screens: [first],
  } = await reviewing(t);
  const stale = await harness.open(`${url}#review?in=corpus`);
  await stale.route("**/api/status?*", (route) => route.abort());
  await waitForText(stale, first, "Unanswered");
  const watcher = await harness.open(`${url}#review?in=corpus`);
  await waitForText(watcher, first, "Unanswered");
  await press(page, "f");
  await waitForText(watcher, first, "Flipped");

  await press(stale, "Enter");
  await waitForToast(stale, "Nothing was saved");
  await waitForText(stale, first, "Flipped");
  assert.equal(stored(harness).length, 1);

  harness.playtrace("correct", "corpus", "--screen", first.id, "--name", "world");
  for (const text of ["world", "Answered"]) await waitForText(watcher, first, text);
});
