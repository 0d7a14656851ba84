// Plays held-out windows beside a model's predictions of them, in step.

import { card, code, emptyState, errorState, legend, modeChip } from "../../components/layout.js";
import { lineChart, seriesColour } from "../../components/line-chart.js";
import { apiUrl, request } from "../../lib/api.js";
import { context2d, fill, h } from "../../lib/dom.js";
import { significant } from "../../lib/format.js";
import { parseSize } from "../../lib/size.js";

const SLOWDOWN = 2;

/**
 * @param {Run} run
 * @param {AbortSignal} signal
 */
export async function examplesCard(run, signal) {
  const { name, examples, has_predictions, pictures_version: version } = run;
  const title = `Real against predicted: ${name}`;
  if (!examples) {
    const src = apiUrl("picture", { in: name, of: "predictions", version });
    const still = h("img", { class: "sheet", src, alt: "Real and predicted frames and actions" });
    return card(
      title,
      "",
      has_predictions ? still : emptyState("No examples yet", code("playtrace eval RUN")),
    );
  }
  try {
    const response = await request(apiUrl("picture", { in: name, of: "examples", version }), {
      signal,
    });
    const sheet = await createImageBitmap(await response.blob());
    const key = legend(
      examples.windows[0].futures.map(({ name }, index) => [name, seriesColour(index)]),
    );
    return card(title, key, examplePlayer(examples, sheet, signal));
  } catch (error) {
    return card(title, "", errorState("The examples cannot be shown", error));
  }
}

/**
 * @param {Examples} examples
 * @param {ImageBitmap} sheet It has a row for each future, and a column for each frame.
 * @param {AbortSignal} signal
 */
function examplePlayer({ windows, axes, size, rate, steps_per_frame }, sheet, signal) {
  const { length } = windows[0].futures[0].steps;
  const [width, height] = parseSize(size);
  let chosen = 0;
  let isPlaying = !matchMedia("(prefers-reduced-motion)").matches;
  const screens = windows[0].futures.map(() => ({
    canvas: h("canvas", { width, height }),
    action: h("div", { class: "action" }),
  }));
  const plots = h("div", { class: "stack" });
  const position = h("span", { class: "position" });
  const slider = h("input", { type: "range", max: length - 1, value: 0, "aria-label": "Step" });
  const button = h("button", { class: "play", onclick: () => play(!isPlaying) });

  const draw = () => {
    const step = slider.valueAsNumber;
    const left = width * Math.floor(step / steps_per_frame);
    windows[chosen].futures.forEach(({ steps }, index) => {
      const { canvas, action } = screens[index];
      const { mode, held, axes: values } = steps[step];
      const top = height * (chosen * screens.length + index);
      context2d(canvas).drawImage(sheet, left, top, width, height, 0, 0, width, height);
      const keys = held.map((key) => h("kbd", {}, key));
      const motion = values.slice(0, 2).map((value) => significant(Math.round(value) || 0));
      fill(action, modeChip(mode), h("span", {}, motion.join(", ")), keys);
    });
    fill(position, `step ${step}`);
  };
  /** @param {boolean} on */
  const play = (on) => {
    isPlaying = on;
    fill(button, on ? "Pause" : "Play");
  };
  const tabs = windows.map(({ title }, index) =>
    h("button", { onclick: () => choose(index) }, title),
  );
  /** @param {number} index */
  const choose = (index) => {
    chosen = index;
    tabs.forEach((tab, other) => tab.setAttribute("aria-pressed", String(other === index)));
    const charts = axes.map((axis, slot) => {
      const series = windows[index].futures.map(({ name, steps }, future) => ({
        name,
        colour: seriesColour(future),
        points: steps.map((step, x) => ({ x, y: step.axes[slot] })),
      }));
      const moves = series.some(({ points }) => points.some(({ y }) => y !== 0));
      return (moves || slot === 0) && lineChart(axis, "step", series);
    });
    fill(plots, charts);
    draw();
  };

  slider.addEventListener("input", () => {
    play(false);
    draw();
  });
  const advance = () => {
    if (!isPlaying) return;
    slider.valueAsNumber = (slider.valueAsNumber + 1) % length;
    draw();
  };
  const timer = setInterval(advance, (1000 * SLOWDOWN) / rate);
  signal.addEventListener("abort", () => clearInterval(timer));
  play(isPlaying);
  choose(0);
  const figures = screens.map(({ canvas, action }, index) =>
    h("figure", {}, h("figcaption", {}, windows[0].futures[index].name), canvas, action),
  );
  const controls = h("div", { class: "tools" }, button, slider, position);
  return [
    h("div", { class: "toolbar" }, h("div", { class: "tools" }, tabs), controls),
    h("div", { class: "examples" }, figures, plots),
  ];
}
