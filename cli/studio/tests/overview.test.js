import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";
import { pathToFileURL } from "node:url";

import { Harness, waitForStep } from "./support/harness.js";

async function overview(page, url) {
  await page.goto(`${url}#corpus?in=corpus`);
  await page.getByText("counts in a logged step").waitFor();
}

async function listed(page) {
  await page.getByRole("heading", { name: "Episodes" }).waitFor();
  return page.locator(".thumbnail .id").evaluateAll((all) => all.map((item) => item.title));
}

test("every figure leads to episodes, and to the right ones", async (t) => {
  const harness = new Harness(t);
  harness.curateSynthetic("");
  const rows = harness.table("steps");
  const having = (predicate) => [...new Set(rows.filter(predicate).map((row) => row.episode_id))];
  const { url } = await harness.serve("corpus");
  const page = await harness.open(url);
  for (const [region, name, expected] of [
    ["By game", "another", ["late-0000"]],
    ["Ledger", "no focus", ["numbered-0000", "numbered-0001"]],
    ["Ledger", "duplicate", ["copy-0000"]],
    ["Keys in gameplay", "KeyP", ["numbered-0000"]],
    ["Mouse motion", "beyond +128", having((row) => row.mode === "gameplay" && row.mouse_dx > 128)],
    ["Mouse motion", "−2 to −4", having((row) => row.mouse_dx < -2 && row.mouse_dx >= -4)],
    ["Sync audit", "late", ["late-0000"]],
    ["Duplicates", "copy", ["copy-0000"]],
  ]) {
    await overview(page, url);
    await page.getByRole("region", { name: region }).getByRole("link", { name }).first().click();
    assert.deepEqual(await listed(page), expected, name);
  }

  await overview(page, url);
  const steps = rows.filter((row) => row.mode === "gameplay" && row.mouse_dx > 128).length;
  await page.getByRole("link", { name: `beyond +128 counts: ${steps} steps` }).waitFor();
  const links = await page
    .locator("main a[href]")
    .evaluateAll((all) => all.map((item) => item.hash));
  assert.ok(links.length > 30);
  for (const hash of links) {
    const found = await (await fetch(`${url}api/${hash.slice(1)}`)).json();
    assert.ok(found.episodes.length > 0, hash);
  }

  await page.getByRole("link", { name: "KeyP" }).click();
  await page.locator(".thumbnail").click();
  await waitForStep(page, 50);
});

test("inspect --html has the same figures, in one file that needs nothing else", async (t) => {
  const harness = new Harness(t);
  harness.curateSynthetic("");
  const { url } = await harness.serve("corpus");
  const live = await harness.open(url);
  await overview(live, url);
  harness.playtrace("inspect", "corpus", "--html", "report.html");
  const sent = await harness.open(pathToFileURL(harness.path("report.html")).href, {
    offline: true,
  });
  await sent.getByText("counts in a logged step").waitFor();
  assert.equal(await sent.locator("main").innerText(), await live.locator("main").innerText());

  const html = fs.readFileSync(harness.path("report.html"), "utf8");
  assert.equal(harness.playtrace("inspect", "corpus", "--html"), html);
  assert.equal(harness.playtrace("inspect", "--html", "corpus"), html);
  assert.throws(
    () => harness.playtrace("inspect", "corpus", "--html", "corpus/corpus.json"),
    /not a web page/,
  );
  assert.throws(() => harness.playtrace("inspect", "made/numbered", "--html"), /is for a corpus/);
});

test("stored corpora of every version open, and an empty or damaged one says so", async (t) => {
  const harness = new Harness(t);
  for (const version of ["v1", "v2", "v3", "v4"])
    harness.copy(`fixtures/${version}/corpus`, version);
  for (const name of ["empty", "damaged", "changed"]) harness.copy("fixtures/v2/corpus", name);
  const [{ tester }] = JSON.parse(fs.readFileSync(harness.path("v2/corpus.json"))).recordings;
  harness.playtrace("forget", "empty", "--tester", tester);
  fs.truncateSync(harness.path("damaged/corpus.json"), 500);
  const { url } = await harness.serve(".");
  const page = await harness.open(url);
  for (const version of ["v1", "v2", "v3", "v4"]) {
    await page.goto(url);
    await page.getByRole("link", { name: version }).click();
    await page.getByRole("link", { name: /^Play/ }).click();
    await page.locator(".thumbnail").first().click();
    await waitForStep(page, 0);
    assert.equal(await page.locator(".notice").textContent(), "");
  }
  await page.goto(`${url}#corpus?in=empty`);
  await page.getByText("This corpus is empty").waitFor();
  await page.goto(`${url}#review?in=empty`);
  await page.getByText("Nothing to review").waitFor();
  await page.goto(`${url}#corpus?in=damaged`);
  await page.getByRole("alert").getByText("corpus.json is damaged").waitFor();

  const [table] = fs.readdirSync(harness.path("changed/steps"));
  const bytes = fs.readFileSync(harness.path("changed/steps", table));
  bytes[bytes.length >> 2] ^= 1;
  fs.writeFileSync(harness.path("changed/steps", table), bytes);
  await page.goto(`${url}#corpus?in=changed`);
  await page.getByText(`${table} has changed since it was curated`).first().waitFor();
});
