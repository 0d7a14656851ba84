// The pages that say how much play is usable: recordings by quality, and testers by their hours.

import { card, emptyState, glossary, heading, table } from "../../components/layout.js";
import { isSubset, pageUrl } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { filterBar } from "./filter-bar.js";
import { readFilter } from "./filter.js";
import { liveList } from "./list.js";

const MAX_NAMED_LOSSES = 3;
/** Most recordings lose an instant at their start, which is not worth naming. */
const MIN_NAMED_SECONDS = 0.05;

/** @type {[string, string][]} */
const TIME_TERMS = [
  ["Recorded", "All of the time in the recordings, including what is in no step."],
  [
    "Usable",
    "The steps that training would use, and in which the player was neither long idle nor stuck.",
  ],
  ["Input", "Whether the input was logged, was inferred from the pictures, or is missing."],
  ["Lost", "The recorded time that is not usable. Each moment counts under one of these reasons:"],
  ["idle", "The player gave no input for longer than is usual. A short pause is usable."],
  ["stuck", "The player kept giving input, and the picture went nowhere or froze."],
  ["out of sync", "The input comes too early or too late for the picture."],
  ["no picture", "The picture was black, damaged or never captured."],
  ["too short", "An episode lasts under a second, or the whole recording under ten."],
  ["duplicate", "The corpus has the same footage elsewhere."],
  ["loading", "A still screen went away without any input."],
  ["no input", "The recording lost its mouse or keyboard, or is a video with no input yet."],
  ["excluded", "A correction excludes the steps."],
  ["away", "The game did not have focus, or the recording was paused."],
  ["private", "The time was left out on purpose, because it was typed text, discarded or erased."],
];

/** @type {Page} */
export async function recordingsPage(query, signal, folders) {
  const params = { in: query.get("in"), ...readFilter(query) };
  /** @param {RecordingRow} row */
  const cells = (row) => [
    h(
      "a",
      {
        href: pageUrl("episodes", { ...params, recording: row.recording_id }),
        title: row.recording_id,
      },
      row.source,
    ),
    row.game,
    row.tester,
    row.build,
    row.date,
    format.inputSources(row.seconds_by_input),
    row.reason && h("span", { class: "chip bad" }, format.words(row.reason)),
    losses(row.losses),
    format.duration(row.recorded_seconds),
    format.duration(row.usable_seconds),
    [format.percent(row.quality), " ", h("meter", { value: row.quality })],
  ];
  const text = ["Recording", "Game", "Tester", "Build", "Date", "Input", "Reason", "Lost"];
  const headers = [...text, "Recorded", "Usable", "Quality"];
  /** @param {ListPage<RecordingRow>} page */
  const draw = ({ rows, count }) =>
    card(format.plural(count, "recording"), "", table(headers, rows.map(cells), text.length));
  return [
    heading("Recordings", "The recordings of the lowest quality come first."),
    await filteredList("recordings", draw, query, signal, folders),
    glossary([
      ["Quality", "The usable share of the recorded time. It is lower in a very short recording."],
      ["Reason", "What lowered the quality most. A recording of 90% or more has no reason."],
      ...TIME_TERMS,
    ]),
  ];
}

/** @type {Page} */
export async function testersPage(query, signal, folders) {
  const params = { in: query.get("in"), ...readFilter(query) };
  /** @param {TesterRow} row */
  const cells = (row) => [
    h(
      "a",
      { href: pageUrl("recordings", { ...params, tester: row.tester }) },
      row.tester || "(unnamed)",
    ),
    row.games.map(({ game, usable_hours }) => `${game} ${hours(usable_hours)}`).join(", "),
    losses(row.losses),
    row.last_date,
    format.inputSources(row.seconds_by_input),
    format.count(row.recordings),
    hours(row.recorded_hours),
    h("b", {}, hours(row.usable_hours)),
    row.recorded_hours > 0 && format.percent(row.usable_hours / row.recorded_hours),
  ];
  const text = ["Tester", "Usable by game", "Lost", "Last played", "Input"];
  const headers = [...text, "Recordings", "Recorded", "Usable", "Share"];
  /** @param {ListPage<TesterRow>} page */
  const draw = ({ rows, count }) =>
    card(format.plural(count, "tester"), "", table(headers, rows.map(cells), text.length));
  return [
    heading("Testers", "The testers with the most usable hours come first."),
    await filteredList("testers", draw, query, signal, folders),
    glossary(TIME_TERMS),
  ];
}

/**
 * @template Row
 * @param {string} name
 * @param {(page: ListPage<Row>) => Child} draw
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 * @param {Folder[]} folders
 */
function filteredList(name, draw, query, signal, folders) {
  const list = liveList({ name, draw, empty: emptyState("This corpus is empty") }, query, signal);
  const bar = filterBar(name, query, signal, !isSubset(query, folders));
  return Promise.all([bar, list.then(({ element }) => element)]);
}

/** @param {number} value */
function hours(value) {
  return format.duration(3600 * value);
}

/** @param {Loss[]} all */
function losses(all) {
  const parts = all
    .filter(({ seconds }) => seconds >= MIN_NAMED_SECONDS)
    .map(({ reason, seconds }) => `${format.words(reason)} ${format.duration(seconds)}`);
  const more = parts.length > MAX_NAMED_LOSSES && ", …";
  return h("span", { title: parts.join(", ") }, parts.slice(0, MAX_NAMED_LOSSES).join(", "), more);
}
