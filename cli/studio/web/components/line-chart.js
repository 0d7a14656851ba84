// Line and scatter charts, in SVG.

import { h, svg } from "../lib/dom.js";
import { significant } from "../lib/format.js";

/** @typedef {{x: number, y: number, error?: number, label?: string}} Point */
/** @typedef {{name: string, colour: string, points: Point[], isScatter?: boolean}} Series */

const [WIDTH, HEIGHT] = [400, 220];
const [LEFT, RIGHT, TOP, BOTTOM] = [44, 24, 8, 36];
const LABEL = [64, 12];
const COLOURS = ["gameplay", "gui", "good", "mark", "bad", "input"];

/** @param {number} index */
export function seriesColour(index) {
  return `var(--${COLOURS[index % COLOURS.length]})`;
}

/**
 * Chooses round ticks whose range includes all the values.
 * @param {number[]} values
 */
function niceTicks(values) {
  const low = values.reduce((min, value) => Math.min(min, value), Infinity);
  const high = values.reduce((max, value) => Math.max(max, value), -Infinity);
  const minStep = (high - low || Math.abs(high) || 1) / 5;
  const power = 10 ** Math.floor(Math.log10(minStep));
  const step = power * ([1, 2, 5].find((times) => times * power >= minStep) ?? 10);
  const first = Math.floor(low / step);
  const length = Math.max(Math.ceil(high / step) - first, 1) + 1;
  return Array.from({ length }, (_, tick) => (first + tick) * step);
}

/**
 * @param {string} title
 * @param {string} xLabel The name of the x axis.
 * @param {Series[]} series
 * @param {{x?: number[], y?: number[], from?: number}} bounds Values that the axes must reach,
 *   and the x before which a line may leave the plot.
 */
export function lineChart(title, xLabel, series, bounds = {}) {
  const all = series.flatMap(({ points }) => points);
  const heights = all
    .filter(({ x }) => x >= (bounds.from ?? -Infinity))
    .flatMap(({ y, error = 0 }) => [y - error, y + error]);
  const xs = niceTicks([...all.map(({ x }) => x), ...(bounds.x ?? [])]);
  const ys = niceTicks([...heights, ...(bounds.y ?? [])]);
  /** @type {(ticks: number[], from: number, to: number) => (value: number) => number} */
  const scale = (ticks, from, to) => (value) =>
    from + ((to - from) * (value - ticks[0])) / (ticks[ticks.length - 1] - ticks[0]);
  const [toX, toY] = [scale(xs, LEFT, WIDTH - RIGHT), scale(ys, HEIGHT - BOTTOM, TOP)];
  const axes = [
    ys.map((y) => [
      svg("line", { class: "rule", x1: LEFT, x2: WIDTH - RIGHT, y1: toY(y), y2: toY(y) }),
      svg("text", { x: LEFT - 6, y: toY(y) + 3.5, "text-anchor": "end" }, significant(y)),
    ]),
    xs.map((x) =>
      svg("text", { x: toX(x), y: HEIGHT - 21, "text-anchor": "middle" }, significant(x)),
    ),
    svg("text", { x: (LEFT + WIDTH - RIGHT) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, xLabel),
  ];

  /** @type {[number, number][]} */
  const labels = [];
  /** @type {(x: number, y: number) => number} */
  const placeLabel = (x, y) => {
    const isTaken = labels.some(
      ([a, b]) => Math.abs(a - x) < LABEL[0] && Math.abs(b - y) < LABEL[1],
    );
    if (isTaken) return placeLabel(x, y + 1);
    labels.push([x, y]);
    return y;
  };
  const marks = series.map(({ name, colour, points, isScatter }) => {
    const dots = points.map(({ x, y, error = 0, label }) => {
      const [cx, cy] = [toX(x), toY(y)];
      const title = svg(
        "title",
        {},
        `${label ?? name}: ${significant(y)} at ${x.toLocaleString("en")}`,
      );
      const isShown = isScatter || points.length === 1;
      return [
        error > 0 && svg("line", { x1: cx, x2: cx, y1: toY(y - error), y2: toY(y + error) }),
        svg("circle", { cx, cy, r: 3.5, class: !isShown && "hidden" }, title),
        label && svg("text", { x: cx + 7, y: placeLabel(cx, cy + 3.5) }, label),
      ];
    });
    const path = points.map(({ x, y }) => `${toX(x)},${toY(y)}`).join(" ");
    const line = !isScatter && svg("polyline", { points: path });
    return svg("g", { class: "series", "data-name": name, style: { color: colour } }, line, dots);
  });
  const frame = {
    class: "plot",
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    role: "img",
    "aria-label": title,
  };
  return h("figure", {}, h("figcaption", {}, title), svg("svg", frame, axes, marks));
}
