// Held-out play beside what a model predicts of it, playing in step.

import { address, request } from "./api.js";
import { contextOf, fill, h } from "./dom.js";
import { figure } from "./format.js";
import { card, code, empty, failure, legend, modeChip } from "./parts.js";
import { colourOf, plot } from "./plot.js";

const SLOWED = 2;

/**
 * @param {Run} run
 * @param {AbortSignal} signal
 */
export async function examplesCard(run, signal) {
  const { name, examples, has_predictions, pictures_version: version } = run;
  const title = `Real against predicted: ${name}`;
  if (!examples) {
    const src = address("picture", { in: name, of: "predictions", version });
    const still = h("img", { class: "sheet", src, alt: "Real and predicted frames and actions" });
    return card(
      title,
      "",
      has_predictions ? still : empty("No examples yet", code("playtrace eval RUN")),
    );
  }
  try {
    const response = await request(address("picture", { in: name, of: "examples", version }), {
      signal,
    });
    const sheet = await createImageBitmap(await response.blob());
    const key = legend(examples.windows[0].futures.map(({ name }, at) => [name, colourOf(at)]));
    return card(title, key, theatre(examples, sheet, signal));
  } catch (error) {
    return card(title, "", failure("Its pictures cannot be shown", error));
  }
}

/**
 * @param {Examples} examples
 * @param {ImageBitmap} sheet A row for each future, and a column for each frame.
 * @param {AbortSignal} signal
 */
function theatre({ windows, axes, side, rate, steps_per_frame }, sheet, signal) {
  const { length } = windows[0].futures[0].steps;
  let [chosen, isPlaying] = [0, !matchMedia("(prefers-reduced-motion)").matches];
  const screens = windows[0].futures.map(() => ({
    canvas: h("canvas", { width: side, height: side }),
    action: h("div", { class: "action" }),
  }));
  const [plots, position] = [h("div", { class: "stack" }), h("span", { class: "position" })];
  const slider = h("input", { type: "range", max: length - 1, value: 0, "aria-label": "Step" });
  const button = h("button", { class: "play", onclick: () => play(!isPlaying) });

  const draw = () => {
    const step = slider.valueAsNumber;
    const left = side * Math.floor(step / steps_per_frame);
    windows[chosen].futures.forEach(({ steps }, at) => {
      const [{ canvas, action }, { mode, held, axes: values }] = [screens[at], steps[step]];
      const top = side * (chosen * screens.length + at);
      contextOf(canvas).drawImage(sheet, left, top, side, side, 0, 0, side, side);
      const keys = held.map((key) => h("kbd", {}, key));
      const motion = values.slice(0, 2).map((value) => figure(Math.round(value) || 0));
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
    tabs.forEach((tab, at) => tab.setAttribute("aria-pressed", String(at === index)));
    const charts = axes.map((axis, slot) => {
      const series = windows[index].futures.map(({ name, steps }, at) => ({
        name,
        colour: colourOf(at),
        points: steps.map((step, x) => ({ x, y: step.axes[slot] })),
      }));
      const moves = series.some(({ points }) => points.some(({ y }) => y !== 0));
      return (moves || slot === 0) && plot(axis, "step", series);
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
  const timer = setInterval(advance, (1000 * SLOWED) / rate);
  signal.addEventListener("abort", () => clearInterval(timer));
  play(isPlaying);
  choose(0);
  const figures = screens.map(({ canvas, action }, at) =>
    h("figure", {}, h("figcaption", {}, windows[0].futures[at].name), canvas, action),
  );
  const controls = h("div", { class: "tools" }, button, slider, position);
  return [
    h("div", { class: "toolbar" }, h("div", { class: "tools" }, tabs), controls),
    h("div", { class: "theatre" }, figures, plots),
  ];
}
