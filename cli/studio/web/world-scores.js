// A world model's evaluation, each figure beside its floor and a trivial baseline.

import { card, table } from "./parts.js";

/** @type {[Exclude<keyof WorldScores, keyof Scored | "encoder" | "frames_per_second">, string, number][]} */
const MEASURES = [
  ["psnr", "PSNR, dB", 2],
  ["frechet_distance", "Fréchet distance", 1],
  ["fvd", "FVD", 1],
  ["tokenized_distance", "The same, to tokenized play", 1],
  ["turns", "Turns followed", 2],
  ["wasserstein_distance", "Wasserstein distance", 3],
  ["persistency_1", "Lasts, from 1 frame", 2],
  ["persistency_5", "Lasts, from 5 frames", 2],
];

/**
 * @param {string} name
 * @param {WorldScores} scores
 */
export function worldCard(name, scores) {
  const rows = MEASURES.flatMap(([key, label, decimals]) => {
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
