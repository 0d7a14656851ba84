// The cards of a corpus's overview, which are shared by the studio and `inspect --html`.

import { barChart, histogram } from "../../components/bar-chart.js";
import {
  card,
  code,
  emptyState,
  heading,
  legend,
  modeChip,
  table,
  tiles,
  warnings,
} from "../../components/layout.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";

/** @type {Mode[]} */
const MODES = ["gameplay", "gui"];
const STATUS_COLOURS = { kept: "var(--good)", flagged: "var(--flag)", left_out: "var(--none)" };
const LAG_BIN_MS = 10;
const MAX_LAG_BINS = 36;

/**
 * @param {string} name
 * @param {Overview} overview
 * @param {Child} motion
 * @param {SearchLink} searchLink
 */
export function overviewCards(name, overview, motion, searchLink) {
  const { total, ledger } = overview;
  if (overview.recordings === 0) {
    const advice = ["Add recordings with ", code("playtrace curate INPUT --out CORPUS")];
    return [heading(name, "Corpus"), emptyState("This corpus is empty", advice)];
  }
  const kept = sum(ledger.filter((row) => row.status === "kept").map((row) => row.seconds));
  const recorded = sum(ledger.map((row) => row.seconds));
  /** @param {Mode} mode */
  const modeLink = (mode) => (total[mode] > 0 ? searchLink({ mode }) : undefined);
  const facts = [format.plural(overview.steps, "step"), ...overview.formats];
  return [
    heading(name, [...facts, format.plural(overview.clips, "clip")].join(" · ")),
    tiles([
      ["Play", format.duration(totalSeconds(total)), searchLink({})],
      ["Gameplay", format.duration(total.gameplay), modeLink("gameplay")],
      ["GUI", format.duration(total.gui), modeLink("gui")],
      total.unlabelled > 0
        ? ["No mode", format.duration(total.unlabelled), searchLink({ mode: "none" })]
        : ["Recordings", format.count(overview.recordings), searchLink({})],
      ["Episodes", format.count(overview.episodes), searchLink({})],
      [
        "Kept, unflagged",
        recorded ? format.percent(kept / recorded) : "–",
        searchLink({ flags: "none" }),
      ],
    ]),
    h(
      "div",
      { class: "grid" },
      playTimeCard("game", overview.games, searchLink),
      playTimeCard("tester", overview.testers, searchLink),
      playTimeCard("split", overview.splits, searchLink),
      ledgerCard(ledger, recorded, searchLink),
      total.input.inferred + total.input.missing > 0 && inputCard(total.input, searchLink),
      MODES.map((mode) => heldCard(mode, overview.held[mode], searchLink)),
    ),
    motion,
    h(
      "div",
      { class: "grid wide" },
      syncCard(overview, searchLink),
      duplicatesCard(overview, searchLink),
    ),
  ];
}

/** @param {number[]} values */
function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

/** @param {PlayTime} time */
function totalSeconds({ gameplay, gui, unlabelled }) {
  return gameplay + gui + unlabelled;
}

/**
 * @param {string} by
 * @param {PlayTime[]} groups
 * @param {SearchLink} searchLink
 */
function playTimeCard(by, groups, searchLink) {
  const rows = barChart(
    groups.map((time) => ({
      label: time.name || "(unnamed)",
      value: format.duration(totalSeconds(time)),
      href: searchLink({ [by]: time.name }),
      parts: [
        [time.gameplay, "var(--gameplay)"],
        [time.gui, "var(--gui)"],
        [time.unlabelled, "var(--none)"],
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
 * @param {SecondsByInput} input
 * @param {SearchLink} searchLink
 */
function inputCard(input, searchLink) {
  /** @type {[keyof SecondsByInput, string, Query][]} */
  const sources = [
    ["logged", "var(--good)", { "skip-flags": ["inferred_input", "missing_input"] }],
    ["inferred", "var(--flag)", { flags: "inferred_input" }],
    ["missing", "var(--none)", { flags: "missing_input" }],
  ];
  const rows = barChart(
    sources.map(([source, colour, filter]) => ({
      label: source,
      value: format.duration(input[source]),
      href: input[source] > 0 ? searchLink(filter) : undefined,
      parts: [[input[source], colour]],
    })),
  );
  return card("Input", "only logged input counts in keys and motion", rows);
}

/**
 * @param {Overview["ledger"]} ledger
 * @param {number} recorded
 * @param {SearchLink} searchLink
 */
function ledgerCard(ledger, recorded, searchLink) {
  if (ledger.length === 0) {
    const advice = [code("playtrace curate --out CORPUS"), " upgrades this corpus."];
    return card("Ledger", "", emptyState("No ledger yet", advice));
  }
  const rows = barChart(
    ledger.map(({ status, reason, seconds }) => ({
      label: format.words(reason ?? status),
      value: format.duration(seconds),
      href: searchLink(status === "left_out" ? { left_out: reason } : { flags: reason ?? "none" }),
      parts: [[seconds, STATUS_COLOURS[status]]],
    })),
  );
  const key = legend(
    Object.entries(STATUS_COLOURS).map(([status, colour]) => [format.words(status), colour]),
  );
  return card(`Ledger of ${format.duration(recorded)}`, key, rows);
}

/**
 * @param {Mode} mode
 * @param {[string, number][]} held
 * @param {SearchLink} searchLink
 */
function heldCard(mode, held, searchLink) {
  const rows = barChart(
    held.map(([name, share]) => ({
      label: /^[a-z]+$/.test(name) ? `${name} button` : name,
      value: format.percent(share),
      href: searchLink({ mode, held: name }),
      parts: [[share, `var(--${mode})`]],
    })),
  );
  const title = `Keys in ${mode === "gui" ? "GUIs" : mode}`;
  return card(
    title,
    "share of logged steps in which each is held",
    held.length ? rows : emptyState("No key or button was logged"),
  );
}

/**
 * @param {Motion} motion
 * @param {SearchLink} searchLink
 */
export function motionCard({ bins, read, recordings, faults }, searchLink) {
  const panels = MODES.flatMap((mode) =>
    bins[mode].map((counts, index) => {
      const axis = ["dx", "dy"][index];
      const total = sum(counts);
      const still = counts[format.ZERO_BIN];
      const columns = counts.map((steps, bin) => {
        const rank = Math.abs(bin - format.ZERO_BIN);
        const edge = `${bin < format.ZERO_BIN ? "−" : "+"}${2 ** (rank - 1)}`;
        return {
          amount: rank ? steps : 0,
          title: `${format.motionBin(bin)} counts: ${format.plural(steps, "step")}`,
          colour: `var(--${mode})`,
          tick: rank === 0 ? "0" : rank % 3 === 2 ? edge : "",
          href: searchLink({ mode, axis, bin }),
        };
      });
      const href = searchLink({ mode, axis, bin: format.ZERO_BIN });
      const caption = [
        h("span", {}, modeChip(mode), index ? " up, down" : " left, right"),
        total > 0 && h("a", { href: still > 0 && href }, `${format.percent(still / total)} still`),
      ];
      const chart =
        total > still ? histogram(columns) : emptyState(total ? "No motion" : "Nothing was logged");
      return h("figure", {}, h("figcaption", {}, caption), chart);
    }),
  );
  const subtitle =
    read < recordings
      ? `reading: ${format.count(read)} of ${format.plural(recordings, "recording")}`
      : "counts in a logged step";
  return card("Mouse motion", subtitle, warnings(faults), h("div", { class: "panels" }, panels));
}

/**
 * @param {Overview} overview
 * @param {SearchLink} searchLink
 */
function syncCard({ lags, outliers, recordings }, searchLink) {
  const measured = sum(lags.map(([, count]) => count));
  const subtitle = `measured in ${format.count(measured)} of ${format.plural(recordings, "recording")}`;
  if (measured === 0) {
    return card(
      "Sync audit",
      subtitle,
      emptyState("No lag could be measured", "Measuring it needs play in which the camera turns."),
    );
  }
  const [min, max] = [Math.min(lags[0][0], -50), Math.max(lags[lags.length - 1][0], 150)];
  const width = LAG_BIN_MS * Math.ceil((max - min + 1) / LAG_BIN_MS / MAX_LAG_BINS);
  const columns = [];
  for (let from = Math.floor(min / width) * width; from <= max; from += width) {
    const within = lags.filter(([lag]) => lag >= from && lag < from + width);
    const amount = sum(within.map(([, count]) => count));
    columns.push({
      amount,
      title: `a lag of ${from} to ${from + width} ms: ${format.plural(amount, "recording")}`,
      colour: "var(--gameplay)",
      tick: from % (5 * width) === 0 ? `${format.significant(from)} ms` : "",
      href: searchLink({ lag_from: from, lag_below: from + width }),
    });
  }
  const rows = outliers.listed.map((row) => [
    ...recordingCells(row, searchLink({ recording: row.id })),
    `${format.significant(row.lag_ms)} ms`,
    row.drift_ms_per_minute === null
      ? "–"
      : `${format.significant(row.drift_ms_per_minute)} ms/min`,
  ]);
  const listed = rows.length
    ? [
        table(["Outlier", "Game", "Tester", "Lag", "Drift"], rows, 3),
        totalLink(outliers.count, "outlier", searchLink({ flags: "out_of_sync" })),
      ]
    : h("p", { class: "remark" }, "No outliers.");
  return card("Sync audit", subtitle, histogram(columns), listed);
}

/**
 * @param {Overview} overview
 * @param {SearchLink} searchLink
 */
function duplicatesCard({ duplicates }, searchLink) {
  if (duplicates.count === 0) return card("Duplicates", "", emptyState("No footage is duplicated"));
  const rows = duplicates.listed.map((row) => [
    ...recordingCells(row, searchLink({ recording: row.id, flags: "duplicate" })),
    format.duration(row.seconds),
    format.percent(row.share),
  ]);
  return card(
    "Duplicates",
    "footage that is also elsewhere in the corpus",
    table(["Recording", "Game", "Tester", "Copied", "Share"], rows, 3),
    totalLink(duplicates.count, "recording", searchLink({ flags: "duplicate" })),
  );
}

/**
 * @param {{id: string, game: string, tester: string}} row
 * @param {string} [href]
 */
function recordingCells({ id, game, tester }, href) {
  return [h("a", { class: "id", href, title: id }, format.shortId(id)), game, tester];
}

/**
 * @param {number} count
 * @param {string} noun
 * @param {string} [href]
 */
function totalLink(count, noun, href) {
  return h("p", { class: "remark" }, h("a", { href }, `${format.plural(count, noun)} in all`));
}
