// The plots of `eval --lasi`: how far the sampling noise steers the camera, for each sampler.

import { card, code, emptyState, legend } from "../../components/layout.js";
import { lineChart, seriesColour } from "../../components/line-chart.js";
import { h } from "../../lib/dom.js";

const MEASUREMENTS = /** @type {const} */ ([
  ["association", "Correlation of noise and plan"],
  ["donor_swap", "Plans that follow a donor's modes 0–2"],
  ["zeroing", "Variance lost by zeroing modes 0–2"],
]);

/** @param {Run} run */
export function lasiCard({ name, lasi }) {
  const title = `LASI: ${name}`;
  if (!lasi) return card(title, "", emptyState("Not measured", code("playtrace eval RUN --lasi")));
  const panels = MEASUREMENTS.map(([measurement, caption]) => {
    const series = lasi.axes.map((measured, index) => ({
      name: measured.axis,
      colour: seriesColour(index),
      points: measured[measurement].flatMap((y, x) => (y === null ? [] : [{ x, y }])),
    }));
    return lineChart(caption, "cosine mode, 0 the slowest", series, { x: [0], y: [0, 1] });
  });
  const hasPlayed = lasi.samplers.some((trial) => trial.closed_loop);
  const points = lasi.samplers.flatMap(
    ({ method, temperature, diversity, correlation, closed_loop }) => {
      const y = hasPlayed ? closed_loop?.mean_reward : (correlation ?? 0);
      const label = temperature === 1 ? method : `temp. ${temperature}`;
      return y === undefined
        ? []
        : [{ x: diversity, y, error: closed_loop?.standard_error ?? 0, label }];
    },
  );
  const samplers = lineChart(
    hasPlayed ? "Reward of each sampler" : "Correlation of mode 0 for each sampler",
    "diversity of plans",
    [
      {
        name: "samplers",
        colour: "var(--input)",
        points: points.toSorted((a, b) => b.y - a.y),
        isScatter: true,
      },
    ],
    { x: [0, ...points.map(({ x }) => 1.2 * x)] },
  );
  const key = legend(lasi.axes.map(({ axis }, index) => [axis, seriesColour(index)]));
  return card(title, key, h("div", { class: "panels" }, panels, samplers));
}
