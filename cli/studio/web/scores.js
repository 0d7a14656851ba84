// Runs' held-out scores, beside their baselines. Only those of the same play stand in one table.

import * as format from "./format.js";
import { card, code, empty, table, warnings } from "./parts.js";
import { worldCard } from "./world-scores.js";

/** @type {[keyof Scores, string][]} */
const SCORES = [
  ["key_f1", "Key F1"],
  ["motion_error", "Motion error, counts"],
  ["mode_accuracy", "Mode accuracy"],
  ["video_psnr", "Video PSNR, dB"],
];

/** @param {Run[]} runs */
export function scoreCards(runs) {
  const groups = byPlay(runs.filter(({ scores }) => scores));
  const unscored = runs.filter((run) => run.header.model === "wam" && !run.scores);
  const advice = code(`playtrace eval ${unscored.length === 1 ? unscored[0].name : "RUN"}`);
  const names = unscored.map(({ name }) => name).join(", ");
  return [
    groups.map(groupCard),
    unscored.length > 0 && card("Held-out scores", names, empty("Not evaluated", advice)),
    runs.map(({ name, world_scores }) => world_scores && worldCard(name, world_scores)),
  ];
}

/** @param {Run[]} runs */
export function differentPlayWarning(runs) {
  const families = [runs.filter((run) => run.scores), runs.filter((run) => run.world_scores)];
  const words =
    "These runs were not scored on the same frames, so their scores cannot be compared. " +
    "Compare each with its own baselines, or evaluate all with one --corpus that none trained on.";
  return families.some((family) => byPlay(family).length > 1) && warnings([words]);
}

/**
 * A run whose scores do not say what they were made on stands alone.
 * @param {Run[]} runs
 */
function byPlay(runs) {
  /** @type {Map<string | Run, Run[]>} */
  const groups = new Map();
  for (const run of runs) {
    const key = (run.scores ?? run.world_scores)?.scored_on ?? run;
    groups.set(key, [...(groups.get(key) ?? []), run]);
  }
  return [...groups.values()];
}

/** @param {Run[]} group */
function groupCard(group) {
  const evaluations = group.flatMap(({ scores }) => scores ?? []);
  const baselines = Object.entries(evaluations[0].baselines);
  const columns = [...evaluations, ...baselines.map(([, scores]) => scores)];
  const rows = SCORES.map(([key, label]) => [
    label,
    ...columns.map((column) => column[key]?.toFixed(key === "video_psnr" ? 2 : 3) ?? "–"),
  ]);
  const steps = ["At step", ...evaluations.map(({ step }) => format.count(step))];
  const heads = [
    "",
    ...group.map(({ name }) => name),
    ...baselines.map(([it]) => format.words(it)),
  ];
  const { corpus } = evaluations[0];
  return card(
    "Held-out scores",
    `sampled, on ${corpus ?? "held-out windows"}`,
    table(heads, [...rows, [...steps, ...baselines.map(() => "")]], 1),
  );
}
