// Turns an episode into the timeline's lanes, which are its rows.

import * as format from "../lib/format.js";
import { inferredLabels, modeSpans } from "./spans.js";

/**
 * A lane has blocks, which fill a share of its height, or a value for each step. A lane of input is
 * tinted where that is `inferred`.
 * @typedef {{span: Span, colour: string, share?: number, text?: string}} Block
 * @typedef {{name: string, height: number, blocks?: Block[], values?: number[], limit?: number,
 *   inferred?: Span[]}} Lane
 */

/** These flags are shown in other lanes. That of corrections has what is excluded now. */
const OWN_LANES = ["excluded", "inferred_input", "missing_input"];

/**
 * @param {Episode} episode
 * @returns {Lane[]}
 */
export function buildLanes(episode) {
  const { timeline, edits, pad_slots } = episode;
  const labels = inferredLabels(timeline).filter(({ mode }) => mode);
  const { inferred_input: inferred = [], missing_input: missing = [] } = timeline.flags;
  const flags = Object.entries(timeline.flags).filter(([name]) => !OWN_LANES.includes(name));
  const sources = [
    ...inferred.map((span) => ({ span, colour: "flag", text: "inferred by a model" })),
    ...missing.map((span) => ({ span, colour: "none", text: "not known" })),
  ];
  const inputConfidences = timeline.input_confidence.flatMap((share, step) =>
    share === null ? [] : [{ span: /** @type {Span} */ ([step, step + 1]), colour: "flag", share }],
  );
  const modes = modeSpans(episode).flatMap(({ span, mode }) =>
    mode ? [{ span, colour: mode, text: format.change({ mode }) }] : [],
  );
  const confidences = labels.map(({ span, confidence }) => ({
    span,
    colour: confidence < 0.75 ? "flag" : "none",
    share: confidence,
  }));
  const corrections = edits.corrections.map((correction) => ({
    span: correction.span,
    colour: correction.exclude ? "bad" : (correction.mode ?? "mark"),
    text: format.change(correction),
  }));
  const screens = timeline.screens.flatMap(({ span, name }) =>
    name ? [{ span, colour: "input", text: name }] : [],
  );
  const outside = timeline.outside_subset.map((span) => ({ span, colour: "none" }));
  const blockLanes = [
    { name: "not in subset", height: 15, blocks: outside },
    { name: "mode", height: 24, blocks: modes },
    { name: "confidence", height: 24, blocks: confidences },
    { name: "screen", height: 20, blocks: screens },
    { name: "corrections", height: 20, blocks: corrections },
    { name: "input", height: 20, blocks: sources },
    { name: "input confidence", height: 24, blocks: inputConfidences },
  ];
  const curves = [
    curve("mouse dx", timeline.mouse_dx, 32),
    curve("mouse dy", timeline.mouse_dy, 32),
    curve("wheel", timeline.wheel, 18),
    ...timeline.pad_axes.map((values, slot) =>
      curve(format.words(pad_slots[slot] ?? "pad"), values, 22),
    ),
  ];
  const inputLanes = [
    ...curves.filter(({ limit }) => limit > 0),
    ...tracks(timeline.buttons, "input", (name) => `${name} button`),
    ...tracks(timeline.keys, "input", String),
    ...tracks(timeline.pad_buttons, "input", format.words),
  ];
  return [
    ...blockLanes.filter(({ blocks }) => blocks.length > 0),
    ...tracks(Object.fromEntries(flags), "flag", format.words),
    ...tracks(timeline.marks, "mark", format.words),
    ...inputLanes.map((lane) => ({ ...lane, inferred })),
  ];
}

/**
 * @param {string} name
 * @param {number[]} values
 * @param {number} height
 */
function curve(name, values, height) {
  const limit = values.reduce((max, value) => Math.max(max, Math.abs(value)), 0);
  return { name, height, values, limit };
}

/**
 * Makes a lane for each name, with the one that covers the most steps first.
 * @param {Tracks} byName
 * @param {string} colour
 * @param {(name: string) => string} label
 */
function tracks(byName, colour, label) {
  /** @param {Span[]} spans */
  const length = (spans) => spans.reduce((sum, [first, end]) => sum + end - first, 0);
  return Object.entries(byName)
    .sort(([, a], [, b]) => length(b) - length(a))
    .map(([name, spans]) => ({
      name: label(name),
      height: 15,
      blocks: spans.map((span) => ({ span, colour })),
    }));
}
