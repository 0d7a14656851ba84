// Looks up a step's label, flags and corrections in an episode's spans.

/**
 * @param {Span} span
 * @param {number} step
 */
export function covers([first, end], step) {
  return first <= step && step < end;
}

/**
 * @param {Tracks} tracks
 * @param {number} step
 */
export function namesAt(tracks, step) {
  return Object.keys(tracks).filter((name) => tracks[name].some((span) => covers(span, step)));
}

/**
 * @param {Episode["timeline"]} timeline
 * @param {number} step
 * @returns {keyof SecondsByInput}
 */
export function inputSourceAt({ flags }, step) {
  /** @param {string} flag */
  const has = (flag) => flags[flag]?.some((span) => covers(span, step));
  return has("missing_input") ? "missing" : has("inferred_input") ? "inferred" : "logged";
}

/**
 * The step's label, as the last correction has it if there is one.
 * @param {Episode} episode
 * @param {number} step
 * @returns {Omit<Label, "span">}
 */
export function labelAt({ timeline, edits }, step) {
  const last = edits.corrections.findLast(
    (correction) => correction.mode && covers(correction.span, step),
  );
  const source = last?.screen ? "screen_answer" : "correction";
  if (last?.mode) return { mode: last.mode, confidence: 1, source };
  const label = inferredLabels(timeline).find(({ span }) => covers(span, step));
  return label ?? { mode: null, confidence: 0, source: null };
}

/**
 * The tables' labels, apart from those that corrections gave: such a correction may have been
 * removed since, and is in the edits if it has not.
 * @param {Episode["timeline"]} timeline
 */
export function inferredLabels({ labels }) {
  return labels.filter(({ source }) => source !== "correction");
}

/**
 * Whether the tables have a corrected mode for the step, whose correction has been removed.
 * @param {Episode} episode
 * @param {number} step
 */
export function awaitsLabel(episode, step) {
  const stored = episode.timeline.labels.find(({ span }) => covers(span, step));
  return stored?.source === "correction" && !labelAt(episode, step).mode;
}

/**
 * @param {{edits: Edits}} episode
 * @param {number} step
 */
export function isExcludedAt({ edits }, step) {
  const last = edits.corrections.findLast(
    (correction) => typeof correction.exclude === "boolean" && covers(correction.span, step),
  );
  return last?.exclude === true;
}

/**
 * The episode in spans of one mode each, with its corrections.
 * @param {Episode} episode
 */
export function modeSpans({ timeline, edits, steps }) {
  /** @type {(Mode | null)[]} */
  const modes = new Array(steps).fill(null);
  for (const { span, mode } of [...inferredLabels(timeline), ...edits.corrections]) {
    if (mode) modes.fill(mode, ...span);
  }
  /** @type {{span: Span, mode: Mode | null}[]} */
  const spans = [];
  modes.forEach((mode, step) => {
    const last = spans.at(-1);
    if (last?.mode === mode) last.span[1] = step + 1;
    else spans.push({ span: [step, step + 1], mode });
  });
  return spans;
}

/**
 * Whether each step has a corrected mode, or is excluded.
 * @param {Episode} episode
 * @param {Span} span
 */
export function isSettled(episode, span) {
  const { corrections } = episode.edits;
  return correctionEdges(episode, span).every(
    (step) =>
      isExcludedAt(episode, step) ||
      corrections.some((correction) => correction.mode && covers(correction.span, step)),
  );
}

/**
 * @param {{edits: Edits}} episode
 * @param {Span} span
 */
export function isAllExcluded(episode, span) {
  return correctionEdges(episode, span).every((step) => isExcludedAt(episode, step));
}

/**
 * The span's first step, and each at which a correction starts or ends.
 * @param {{edits: Edits}} episode
 * @param {Span} span
 */
function correctionEdges({ edits }, span) {
  const edges = edits.corrections
    .flatMap((correction) => correction.span)
    .filter((step) => covers(span, step));
  return [span[0], ...edges];
}
