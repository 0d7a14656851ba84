// A corpus at a glance, for the studio and for `inspect --html`.

import { bars, histogram } from "./bars.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { card, code, empty, heading, legend, modeChip, table, tiles, warnings } from "./parts.js";

/** @type {Mode[]} */
const MODES = ["gameplay", "gui"];
const FATES = { kept: "var(--good)", flagged: "var(--flag)", left_out: "var(--none)" };
const LAG_BIN_MS = 10;
const MOST_LAG_BINS = 36;

/**
 * @param {string} name
 * @param {Overview} overview
 * @param {Child} motion
 * @param {Leads} leads
 */
export function overviewPage(name, overview, motion, leads) {
  const { total, ledger } = overview;
  if (overview.recordings === 0) {
    const advice = ["Add recordings with ", code("playtrace curate INPUT --out CORPUS")];
    return [heading(name, "Corpus"), empty("This corpus is empty", advice)];
  }
  const kept = sum(ledger.filter((row) => row.status === "kept").map((row) => row.seconds));
  const recorded = sum(ledger.map((row) => row.seconds));
  const facts = [format.counted(overview.steps, "step"), ...overview.formats];
  return [
    heading(name, [...facts, format.counted(overview.clips, "clip")].join(" · ")),
    tiles([
      ["Play", format.duration(secondsOf(total)), leads({})],
      ["Gameplay", format.duration(total.gameplay), leads({ mode: "gameplay" })],
      ["GUI", format.duration(total.gui), leads({ mode: "gui" })],
      total.unlabelled > 0
        ? ["No mode", format.duration(total.unlabelled), leads({ mode: "none" })]
        : ["Recordings", format.count(overview.recordings), leads({})],
      ["Episodes", format.count(overview.episodes), leads({})],
      [
        "Kept, unflagged",
        recorded ? format.percent(kept / recorded) : "–",
        leads({ flag: "none" }),
      ],
    ]),
    h(
      "div",
      { class: "grid" },
      hoursCard("game", overview.games, leads),
      hoursCard("tester", overview.testers, leads),
      hoursCard("split", overview.splits, leads),
      ledgerCard(ledger, recorded, leads),
      MODES.map((mode) => heldCard(mode, overview.held[mode], leads)),
    ),
    motion,
    h("div", { class: "grid wide" }, syncCard(overview, leads), duplicatesCard(overview, leads)),
  ];
}

/** @param {number[]} values */
function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

/** @param {Hours} hours */
function secondsOf({ gameplay, gui, unlabelled }) {
  return gameplay + gui + unlabelled;
}

/**
 * @param {string} by
 * @param {Hours[]} groups
 * @param {Leads} leads
 */
function hoursCard(by, groups, leads) {
  const rows = bars(
    groups.map((hours) => ({
      label: hours.name || "(unnamed)",
      value: format.duration(secondsOf(hours)),
      href: leads({ [by]: hours.name }),
      parts: [
        [hours.gameplay, "var(--gameplay)"],
        [hours.gui, "var(--gui)"],
        [hours.unlabelled, "var(--none)"],
      ],
    })),
  );
  const key = legend([
    ["Gameplay", "var(--gameplay)"],
    ["GUI", "var(--gui)"],
  ]);
  return card(`By ${by}`, key, rows);
}

/**
 * @param {Overview["ledger"]} ledger
 * @param {number} recorded
 * @param {Leads} leads
 */
function ledgerCard(ledger, recorded, leads) {
  if (ledger.length === 0) {
    const advice = [code("playtrace curate --out CORPUS"), " upgrades this corpus."];
    return card("Ledger", "", empty("No ledger yet", advice));
  }
  const rows = bars(
    ledger.map(({ status, reason, seconds }) => ({
      label: format.words(reason ?? status),
      value: format.duration(seconds),
      href: leads(status === "left_out" ? { left_out: reason } : { flag: reason ?? "none" }),
      parts: [[seconds, FATES[status]]],
    })),
  );
  const key = legend(Object.entries(FATES).map(([fate, colour]) => [format.words(fate), colour]));
  return card(`Ledger of ${format.duration(recorded)}`, key, rows);
}

/**
 * @param {Mode} mode
 * @param {[string, number][]} held
 * @param {Leads} leads
 */
function heldCard(mode, held, leads) {
  const rows = bars(
    held.map(([name, share]) => ({
      label: /^[a-z]+$/.test(name) ? `${name} button` : name,
      value: format.percent(share),
      href: leads({ mode, held: name }),
      parts: [[share, `var(--${mode})`]],
    })),
  );
  const title = `Keys in ${mode === "gui" ? "GUIs" : mode}`;
  return card(title, "share of steps held", held.length ? rows : empty("No key or button is held"));
}

/**
 * @param {Motion} motion
 * @param {Leads} leads
 */
export function motionCard({ bins, read, recordings, faults }, leads) {
  const panels = MODES.flatMap((mode) =>
    bins[mode].map((counts, at) => {
      const [axis, total, still] = [["dx", "dy"][at], sum(counts), counts[format.STILL_BIN]];
      const columns = counts.map((steps, bin) => {
        const rank = Math.abs(bin - format.STILL_BIN);
        const reach = `${bin < format.STILL_BIN ? "−" : "+"}${2 ** (rank - 1)}`;
        return {
          amount: rank ? steps : 0,
          title: `${format.motionBin(bin)} counts: ${format.counted(steps, "step")}`,
          colour: `var(--${mode})`,
          tick: rank === 0 ? "0" : rank % 3 === 2 ? reach : "",
          href: leads({ mode, axis, bin }),
        };
      });
      const href = leads({ mode, axis, bin: format.STILL_BIN });
      const caption = [
        h("span", {}, modeChip(mode), at ? " up, down" : " left, right"),
        total > 0 && h("a", { href: still > 0 && href }, `${format.percent(still / total)} still`),
      ];
      const chart = total > still ? histogram(columns) : empty("No motion");
      return h("figure", {}, h("figcaption", {}, caption), chart);
    }),
  );
  const remark =
    read < recordings
      ? `reading: ${format.count(read)} of ${format.counted(recordings, "recording")}`
      : "counts in a step";
  return card("Mouse motion", remark, warnings(faults), h("div", { class: "panels" }, panels));
}

/**
 * @param {Overview} overview
 * @param {Leads} leads
 */
function syncCard({ lags, outliers, recordings }, leads) {
  const measured = sum(lags.map(([, count]) => count));
  const remark = `measured in ${format.count(measured)} of ${format.counted(recordings, "recording")}`;
  if (measured === 0) {
    return card(
      "Sync audit",
      remark,
      empty("No lag could be measured", "That needs some turning."),
    );
  }
  const [least, most] = [Math.min(lags[0][0], -50), Math.max(lags[lags.length - 1][0], 150)];
  const width = LAG_BIN_MS * Math.ceil((most - least + 1) / LAG_BIN_MS / MOST_LAG_BINS);
  const columns = [];
  for (let from = Math.floor(least / width) * width; from <= most; from += width) {
    const within = lags.filter(([lag]) => lag >= from && lag < from + width);
    const amount = sum(within.map(([, count]) => count));
    columns.push({
      amount,
      title: `a lag of ${from} to ${from + width} ms: ${format.counted(amount, "recording")}`,
      colour: "var(--gameplay)",
      tick: from % (5 * width) === 0 ? `${format.figure(from)} ms` : "",
      href: leads({ lag_from: from, lag_below: from + width }),
    });
  }
  const rows = outliers.listed.map((row) => [
    ...named(row, leads({ recording: row.id })),
    `${format.figure(row.lag_ms)} ms`,
    row.drift_ms_per_minute === null ? "–" : `${format.figure(row.drift_ms_per_minute)} ms/min`,
  ]);
  const listed = rows.length
    ? [
        table(["Outlier", "Game", "Tester", "Lag", "Drift"], rows, 3),
        more(outliers.count, "outlier", leads({ flag: "out_of_sync" })),
      ]
    : h("p", { class: "remark" }, "No outliers.");
  return card("Sync audit", remark, histogram(columns), listed);
}

/**
 * @param {Overview} overview
 * @param {Leads} leads
 */
function duplicatesCard({ duplicates }, leads) {
  if (duplicates.count === 0) return card("Duplicates", "", empty("No footage is there twice"));
  const rows = duplicates.listed.map((row) => [
    ...named(row, leads({ recording: row.id, flag: "duplicate" })),
    format.duration(row.seconds),
    format.percent(row.share),
  ]);
  return card(
    "Duplicates",
    "footage that is also elsewhere",
    table(["Recording", "Game", "Tester", "Copied", "Share"], rows, 3),
    more(duplicates.count, "recording", leads({ flag: "duplicate" })),
  );
}

/**
 * @param {{id: string, game: string, tester: string}} row
 * @param {string} [href]
 */
function named({ id, game, tester }, href) {
  return [h("a", { class: "id", href, title: id }, format.shortId(id)), game, tester];
}

/**
 * @param {number} count
 * @param {string} thing
 * @param {string} [href]
 */
function more(count, thing, href) {
  return h("p", { class: "remark" }, h("a", { href }, `${format.counted(count, thing)} in all`));
}
