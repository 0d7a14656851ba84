// Runs' held-out scores, beside their baselines. Only runs scored on the same data share a table.

import { card, code, emptyState, modeChip, table, warnings } from "../../components/layout.js";
import * as format from "../../lib/format.js";

/** @type {[keyof Scores, string][]} */
const SCORES = [
  ["key_f1", "Key F1"],
  ["motion_error", "Motion error, counts"],
  ["mode_accuracy", "Mode accuracy"],
  ["video_psnr", "Video PSNR, dB"],
];

/** @type {[Exclude<keyof WorldScores, keyof ScoredOn | "encoder" | "frames_per_second">, string, number][]} */
const WORLD_SCORES = [
  ["psnr", "PSNR, dB", 2],
  ["frechet_distance", "Fréchet distance", 1],
  ["fvd", "FVD", 1],
  ["tokenized_distance", "Fréchet distance to tokenized play", 1],
  ["turns", "Turns followed", 2],
  ["wasserstein_distance", "Wasserstein distance", 3],
  ["persistency_1", "Persistency, from 1 frame", 2],
  ["persistency_5", "Persistency, from 5 frames", 2],
];

const PREDICTORS = /** @type {const} */ (["model", "commonest", "past_only"]);
const PREDICTOR_HEADS = ["Model", "Commonest", "Past only"];

/** @param {Run[]} runs */
export function scoreCards(runs) {
  const groups = groupByData(runs.filter(({ scores }) => scores));
  const unscored = runs.filter(
    (run) => ["wam", "idm"].includes(run.header.model) && !run.scores && !run.idm_scores,
  );
  const advice = code(`playtrace eval ${unscored.length === 1 ? unscored[0].name : "RUN"}`);
  const names = unscored.map(({ name }) => name).join(", ");
  return [
    groups.map(groupCard),
    unscored.length > 0 && card("Held-out scores", names, emptyState("Not evaluated", advice)),
    runs.map(({ name, world_scores }) => world_scores && worldCard(name, world_scores)),
    runs.map(({ name, idm_scores }) => idm_scores && idmCards(name, idm_scores)),
  ];
}

/** @param {Run[]} runs */
export function differentDataWarning(runs) {
  const families = [
    runs.filter((run) => run.scores),
    runs.filter((run) => run.world_scores),
    runs.filter((run) => run.idm_scores?.scored_on),
  ];
  const words =
    "These runs were not scored on the same frames, so their scores cannot be compared. " +
    "Compare each with its own baselines, or evaluate all with one --corpus that none trained on.";
  return families.some((family) => groupByData(family).length > 1) && warnings([words]);
}

/**
 * Groups runs by the data that they were scored on. A run that does not say has its own group.
 * @param {Run[]} runs
 */
function groupByData(runs) {
  /** @type {Map<string | Run, Run[]>} */
  const groups = new Map();
  for (const run of runs) {
    const key = (run.scores ?? run.world_scores ?? run.idm_scores)?.scored_on ?? run;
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
    ...baselines.map(([name]) => format.words(name)),
  ];
  const { corpus } = evaluations[0];
  return card(
    "Held-out scores",
    `sampled, on ${corpus ?? "held-out windows"}`,
    table(heads, [...rows, [...steps, ...baselines.map(() => "")]], 1),
  );
}

/**
 * A world model's scores, each beside its floor and a trivial baseline.
 * @param {string} name
 * @param {WorldScores} scores
 */
function worldCard(name, scores) {
  const rows = WORLD_SCORES.flatMap(([key, label, decimals]) => {
    const { model, floor, baseline } = scores[key] ?? {};
    const figures = [model, floor, baseline].map((value) => value?.toFixed(decimals) ?? "–");
    return scores[key] ? [[label, ...figures]] : [];
  });
  const facts = [
    `step ${scores.step}`,
    `${scores.frames_per_second.toFixed(1)} frames a second`,
    scores.encoder,
  ];
  return card(
    `Held-out scores: ${name}`,
    facts.filter(Boolean).join(" · "),
    table(["", "Model", "Floor", "Baseline"], rows, 1),
  );
}

/**
 * An inverse dynamics model's scores for each key and each axis, beside its two baselines.
 * @param {string} name
 * @param {IdmScores} scores
 */
function idmCards(name, { step, keys, axes, macro_f1 }) {
  /** @param {number | null | undefined} value */
  const figure = (value) => value?.toFixed(3) ?? "–";
  const keyRows = keys.map((key) => [
    key.name,
    modeChip(key.mode),
    format.count(key.steps_down),
    ...PREDICTORS.map((predictor) => figure(key[predictor])),
  ]);
  const mean = ["Macro F1", "", "", ...PREDICTORS.map((predictor) => figure(macro_f1[predictor]))];
  const axisRows = axes.map((axis) => [
    axis.name,
    modeChip(axis.mode),
    ...PREDICTORS.map((own) => `${figure(axis[own]?.r)} (${figure(axis[own]?.scale)})`),
  ]);
  const when = `at step ${format.count(step)}`;
  return [
    card(
      `Keys: ${name}`,
      `held-out F1, ${when}`,
      table(["Key", "Mode", "Steps down", ...PREDICTOR_HEADS], [...keyRows, mean], 2),
    ),
    card(
      `Axes: ${name}`,
      `held-out r (and scale), ${when}`,
      table(["Axis", "Mode", ...PREDICTOR_HEADS], axisRows, 2),
    ),
  ];
}
