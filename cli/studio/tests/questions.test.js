// What a studio's engineer asks of a corpus. The tests share one corpus, and run in order.

import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";

import { stored } from "./support/corrections.js";
import { Harness, press, waitForStep, waitForToast } from "./support/harness.js";

const MARKUP = `</script><u id=u>"é" &amp; $&`;
const READ_ZIP = `
import json, sys, zipfile
archive = zipfile.ZipFile(sys.argv[1])
json.dump({name: archive.read(name).decode(errors="replace") for name in archive.namelist()}, sys.stdout)`;

test("a corpus answers questions", async (t) => {
  const harness = new Harness(t);
  harness.writePlaytest();
  harness.playtrace("curate", "made/team", "--out", "corpus");
  const { url } = await harness.serve("corpus");
  const page = await harness.open(url);

  const json = (...args) => JSON.parse(harness.playtrace(...args, "--json"));
  const api = async (path) => (await fetch(`${url}api/${path}`)).json();
  const button = (name, within = page) => within.getByRole("button", { name, exact: true });
  const shown = (name) =>
    page.locator("main:not([aria-busy])").getByRole("heading", { name, exact: true }).waitFor();
  const goTo = async (name) => {
    await page.getByRole("navigation").getByRole("link", { name }).click();
    await shown(name);
  };
  const cells = () =>
    page
      .locator("tbody tr")
      .evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
  const addFilter = async (prefix, word, value) => {
    await page.getByLabel("Only or skip").selectOption(prefix);
    await page.getByLabel("Filter by").selectOption(word);
    await page.getByLabel("Value").selectOption(value);
    await button("Add filter").click();
    await page.getByRole("link", { name: `${word}: ${value} ✕` }).waitFor();
  };
  const answer = (text) =>
    page
      .getByRole("dialog")
      .waitFor()
      .then(() => page.keyboard.type(`${text}\n`));
  const download = async (clicked) => {
    const [file] = await Promise.all([page.waitForEvent("download"), clicked.click()]);
    return Object.entries(JSON.parse(harness.python(READ_ZIP, await file.path())));
  };

  await t.test("usable hours by tester, and why a recording is poor", async () => {
    await goTo("Testers");
    // Ana waited twice for a second and a half, and Ben once.
    assert.deepEqual(
      (await cells()).map((row) => [row[0], row[2], row[6], row[7]]),
      [
        ["ana", "loading 3 s", "12 s", "9 s"],
        ["ben", "loading 1.5 s", "10 s", "8.5 s"],
      ],
    );
    await page.getByText("The steps that training would use").waitFor();
    await goTo("Recordings");
    assert.deepEqual(
      (await cells()).map((row) => [row[2], row[3], row[6], row[10].trim()]),
      [
        ["ana", "1.0", "loading", "75.0%"],
        ["ben", "1.1", "loading", "85.0%"],
      ],
    );

    await addFilter("Skip", "build", "1.1");
    await goTo("Episodes");
    await page.getByRole("link", { name: "Table" }).click();
    await shown("1 episode");
    assert.equal((await cells())[0][0], "ana-0000");
    await addFilter("Only", "tester", "ben");
    await page.getByText("Nothing passes the filters").waitFor();
    await page.goto(`${url}#testers?in=corpus&game=doom`);
    await page.getByRole("alert").getByText('there is no game "doom"').waitFor();
    await page.getByRole("link", { name: "game: doom" }).click();
    await shown("2 testers");
  });

  await t.test("a note on a mark, and a clip of every mark", async () => {
    await goTo("Marks");
    const mark = page.getByRole("article", { name: "ben-0000 at 0:01" });
    await button("Add note", mark).click();
    await answer(`fell through ${MARKUP}`);
    await mark.getByText(MARKUP).waitFor();
    assert.equal(await page.locator("u").count(), 0);
    assert.deepEqual(
      stored(harness).map(({ note }) => note),
      [`fell through ${MARKUP}`],
    );

    const one = await download(button("Download clip", mark));
    const ending = (files, end) => files.filter(([name]) => name.endsWith(end));
    assert.equal(one.length, 2);
    assert.ok(ending(one, ".txt")[0][1].includes(MARKUP));
    const all = await download(button("Download all clips"));
    assert.equal(ending(all, ".txt").length, 3);
    assert.deepEqual(
      ending(all, ".mp4").map(([, content]) => content.slice(4, 8)),
      ["ftyp", "ftyp", "ftyp"],
    );
    // The recordings are beside the corpus, but the studio was not given their folder.
    await page.getByText("Clips with the corpus's own pictures: 3").waitFor();
    await page.goto(`${(await harness.serve("corpus", "made/team")).url}#marks?in=corpus`);
    assert.equal((await download(button("Download clip", mark))).length, 2);
    await waitForToast(page, "Made 1 clip");
    assert.equal(await page.getByRole("alert").count(), 0);
    await mark.getByRole("link").click();
    await waitForStep(page, 30);
    await page.goto(url);
  });

  const loads = [
    "steps 80–109 of ana-0000",
    "steps 170–199 of ana-0000",
    "steps 140–169 of ben-0000",
  ];
  const hits = page.getByRole("article");
  /** The wait at the loading screen that each of the first hits is in. */
  const visitsFound = async (count) => {
    await hits.first().waitFor();
    const links = await hits.getByRole("link").evaluateAll((all) => all.map(({ hash }) => hash));
    return links.slice(0, count).map((hash) => {
      const { id, step } = Object.fromEntries(new URLSearchParams(hash));
      return loads.find((name) => {
        const [first, last] = name.match(/\d+/g).map(Number);
        return name.endsWith(id) && first <= Number(step) && Number(step) <= last;
      });
    });
  };

  await t.test(
    "the moments that look like a screenshot, saved, given a task and excluded",
    async () => {
      const picture = await fetch(`${url}api/frames?in=corpus&id=ana-0000&first=90&count=1`);
      fs.writeFileSync(harness.path("load.png"), Buffer.from(await picture.arrayBuffer()));
      await goTo("Search");
      await page.getByLabel("Choose a screenshot").setInputFiles(harness.path("load.png"));
      assert.deepEqual((await visitsFound(3)).toSorted(), loads.toSorted());
      const best = json("search", "corpus", "--image", "load.png").hits.slice(0, 3);

      await button("Select up to here", hits.nth(2)).click();
      await button("Task").click();
      await answer(`trade ${MARKUP}`);
      await waitForToast(page, "Saved 3 spans");
      await button("Exclude").click();
      await hits.nth(2).getByText("Excluded").waitFor();
      assert.equal(stored(harness).filter(({ exclude }) => exclude).length, 3);
      await press(page, "z");
      await waitForToast(page, "Undid the edits of 3 spans");
      assert.equal(stored(harness).filter(({ exclude }) => exclude).length, 0);

      await hits.nth(0).getByRole("checkbox").uncheck();
      await hits.nth(1).getByRole("checkbox").uncheck();
      await button("Exclude").click();
      await hits.nth(2).getByText("Excluded").waitFor();
      await button("Select up to here", hits.nth(2)).click();
      await button("Save as subset").click();
      await answer("loads");
      await shown("1 subset");
      assert.equal((await cells())[0][4], String(best[0].steps + best[1].steps));

      await goTo("Search");
      await page.getByLabel("Words").fill("fell through");
      await press(page, "Enter");
      await hits.first().getByText(MARKUP).waitFor();
      assert.equal(await page.locator("u").count(), 0);
      await page.goto(`${url}#episode?in=corpus&id=${best[0].episode_id}&step=${best[0].step}`);
      await waitForStep(page, best[0].step);
      await button("More like this").click();
      assert.ok((await visitsFound(1))[0]);
      await button("Rarest footage").click();
      await page.getByText("least like the rest").waitFor();
      await hits.first().waitFor();
    },
  );

  await t.test(
    "a subset without idle play reads the same after the corpus has changed",
    async () => {
      await goTo("Episodes");
      await addFilter("Skip", "flags", "idle");
      await button("Save as subset").click();
      await answer("active");
      await shown("2 subsets");
      const isActive = ({ flags }) => !flags.includes("idle") && !flags.includes("excluded");
      const active = harness.table("steps").filter(isActive).length;
      assert.ok(active < 400);
      assert.deepEqual((await cells())[0].slice(0, 2), ["active", "skip-flags: idle"]);
      const read = async () => [
        await api("overview?in=corpus@active"),
        (await api("list?in=corpus@active&of=episodes")).rows,
        await api("episode?in=corpus@active&id=ana-0000"),
      ];
      const before = await read();
      assert.equal(before[0].steps, active);

      harness.playtrace(
        "correct",
        "corpus",
        "--episode",
        "ana-0000",
        "--steps",
        "0-20",
        "--exclude",
      );
      harness.playtrace("curate", "made/later", "--out", "corpus");
      assert.equal((await api("overview?in=corpus")).recordings, 3);
      assert.deepEqual(await read(), before);

      await page.getByRole("link", { name: "active" }).click();
      await shown("corpus@active");
      await page.goto(`${url}#episode?in=corpus@active&id=ben-0000&step=80`);
      await page.getByText("not in this subset").waitFor();
      assert.equal(await button("Exclude").count(), 0);
      const refusal = await fetch(`${url}api/delete-subset`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({ in: "corpus@active", name: "active" }),
      });
      assert.match(await refusal.text(), /is a subset, which never changes/);

      await page.getByRole("link", { name: "All subsets" }).click();
      await button("Delete", page.getByRole("row", { name: "active" })).click();
      await button("Delete", page.getByRole("dialog")).click();
      await shown("1 subset");
      assert.throws(() => harness.playtrace("inspect", "corpus@active"), /has no subset active/);
    },
  );

  await t.test("a long list is shown a page at a time", async () => {
    await page.goto(`${url}#marks?in=corpus&tester=cy`);
    await page.getByText("1–24 of 30").waitFor();
    await page.getByRole("link", { name: "Next" }).click();
    await page.getByText("25–30 of 30").waitFor();
    assert.match(await hits.first().getByRole("link").getAttribute("href"), /cy-0000&step=24$/);
    assert.equal(await hits.count(), 6);
    await page.getByRole("link", { name: "tester: cy" }).click();
    await page.getByText("1–24 of 33").waitFor();
  });
});
