// The filter of a corpus's pages, which is kept in the URL under the command line's words.

import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";

/** @type {FilterWord[]} Each of these is negated by the prefix `skip-`. */
export const WORDS = [
  "game",
  "build",
  "tester",
  "date",
  "split",
  "mode",
  "screen",
  "task",
  "flags",
];
/** The overview's figures and the episodes' search box add these, which the command line lacks. */
const FIGURES = ["recording", "text", "left_out", "held", "axis", "bin", "lag_from", "lag_below"];
const NAMES = [...WORDS.flatMap((word) => [word, `skip-${word}`]), ...FIGURES];

/**
 * @param {URLSearchParams} query
 * @returns {Filter}
 */
export function readFilter(query) {
  const given = NAMES.filter((name) => query.has(name));
  return Object.fromEntries(given.map((name) => [name, [...new Set(query.getAll(name))]]));
}

/**
 * Describes each condition of a filter, and gives the filter that is left without it.
 * @param {Filter} filter
 * @returns {{label: string, rest: Filter}[]}
 */
export function conditions(filter) {
  return Object.entries(filter).flatMap(([name, values]) =>
    values.flatMap((value) => {
      const rest = { ...filter, [name]: values.filter((other) => other !== value) };
      if (name === "bin" || name === "lag_below") return [];
      if (name === "axis") {
        const label = `mouse ${value}: ${format.motionBin(Number(filter.bin))}`;
        return { label, rest: { ...rest, bin: [] } };
      }
      if (name === "lag_from") {
        const label = `lag: ${value} to ${filter.lag_below} ms`;
        return { label, rest: { ...rest, lag_below: [] } };
      }
      return { label: `${format.words(name)}: ${format.shortId(value) || "(unnamed)"}`, rest };
    }),
  );
}

/**
 * Shows the filters that a subset was frozen with, in the same words.
 * @param {StoredSelection} selection
 */
export function selectionChips({ from, spans, ...lists }) {
  /** @param {string} field */
  const word = (field) => field.replace("_", "-").replace(/(?<!flag)s$/, "");
  const named = Object.entries(lists).map(([field, values]) => [word(field), values]);
  const labels = conditions(Object.fromEntries(named)).map(({ label }) => label);
  if (from) labels.push(`from: ${from}`);
  if (spans) labels.push("chosen spans");
  return h(
    "div",
    { class: "tools" },
    ...labels.map((label) => h("span", { class: "chip" }, label)),
  );
}
