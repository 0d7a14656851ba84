// A keyboard, a mouse and a gamepad that show what is held in a step.

import { fill, h, svg } from "../lib/dom.js";
import { significant } from "../lib/format.js";
import { inputSourceAt, namesAt } from "./spans.js";

/** Rows of `code`, `code:label` or `code:label:width`. A lone letter or digit stands for its key. */
const KEYBOARD = [
  "Escape:esc 1 2 3 4 5 6 7 8 9 0 Minus:- Equal:= Backspace:⌫:2",
  "Tab:tab:1.5 Q W E R T Y U I O P BracketLeft:[ BracketRight:] Backslash:\\:1.5",
  "CapsLock:caps:1.75 A S D F G H J K L Semicolon:; Quote:' Enter:enter:2.25",
  "ShiftLeft:shift:2.25 Z X C V B N M Comma:, Period:. ShiftRight:shift:1.75 ArrowUp:↑ Slash:/",
  "ControlLeft:ctrl:1.5 AltLeft:alt:1.5 Space::6.5 AltRight:alt:1.25 ControlRight:ctrl:1.25 " +
    "ArrowLeft:← ArrowDown:↓ ArrowRight:→",
];
const UNIT = 26;
const MOTION_RADIUS = 38;

/** @type {Record<string, [x: number, y: number, width: number, height: number]>} */
const MOUSE = {
  left: [10, 4, 21, 36],
  middle: [33, 12, 8, 20],
  right: [43, 4, 21, 36],
  forward: [2, 44, 6, 12],
  back: [2, 58, 6, 12],
};

/** @type {typeof MOUSE} */
const PAD = {
  left_bumper: [22, 10, 40, 7],
  right_bumper: [128, 10, 40, 7],
  left_trigger: [22, 0, 40, 7],
  right_trigger: [128, 0, 40, 7],
  dpad_up: [26, 28, 11, 11],
  dpad_down: [26, 52, 11, 11],
  dpad_left: [14, 40, 11, 11],
  dpad_right: [38, 40, 11, 11],
  north: [152, 27, 13, 13],
  south: [152, 51, 13, 13],
  west: [140, 39, 13, 13],
  east: [164, 39, 13, 13],
  select: [70, 28, 14, 7],
  guide: [90, 27, 10, 10],
  start: [106, 28, 14, 7],
  left_stick: [56, 48, 34, 34],
  right_stick: [100, 48, 34, 34],
};

export class Devices {
  /** @type {Map<string, Element>} */
  #controls = new Map();
  #source = h("p", { class: "source" });
  #others = h("p", { class: "others" });
  #arrow = svg("line", { class: "arrow", x1: 0, y1: 0 });
  #tip = svg("circle", { class: "tip", r: 3 });
  #numbers = h("p", { class: "numbers" });
  #sticks = [0, 1].map(() => svg("circle", { class: "tip", r: 5 }));

  /** @param {Episode} episode */
  constructor(episode) {
    this.episode = episode;
    const { mouse_dx, mouse_dy, pad_axes, pad_buttons } = episode.timeline;
    const fastest = [...mouse_dx, ...mouse_dy].reduce(
      (max, delta) => Math.max(max, Math.abs(delta)),
      1,
    );
    this.fastest = fastest;
    const hasPad = pad_axes.length > 0 || Object.keys(pad_buttons).length > 0;
    const pointing = h("div", {}, this.#mouse(), this.#numbers, hasPad && this.#pad());
    const { inferred_input, missing_input } = episode.timeline.flags;
    const source = Boolean(inferred_input ?? missing_input) && this.#source;
    this.element = h("div", { class: "devices" }, source, this.#keyboard(), pointing, this.#others);
  }

  /** @param {number} step */
  show(step) {
    const { timeline, pad_slots } = this.episode;
    const { keys, buttons, pad_buttons, mouse_dx, mouse_dy, wheel, pad_axes } = timeline;
    const held = [keys, buttons, pad_buttons].flatMap((tracks) => namesAt(tracks, step));
    /** @param {string} slot */
    const axis = (slot) => pad_axes[pad_slots.indexOf(slot)]?.[step] ?? 0;
    for (const [name, control] of this.#controls) {
      control.classList.toggle("down", held.includes(name) || axis(name) > 0.15);
    }
    const source = inputSourceAt(timeline, step);
    const confidence = timeline.input_confidence[step]?.toFixed(2) ?? "unknown";
    const captions = {
      logged: "This input was logged.",
      inferred: `A model inferred this input, with a confidence of ${confidence}.`,
      missing: "This step's input is not known.",
    };
    this.element.dataset.input = source;
    fill(this.#source, captions[source]);
    const undrawn = held.filter((name) => !this.#controls.has(name));
    fill(this.#others, ...undrawn.map((name) => h("kbd", {}, name)));

    const [dx, dy] = [mouse_dx[step], mouse_dy[step]];
    const length = Math.hypot(dx, dy);
    // The length follows the square root, so that slow aiming is visible beside a fast turn.
    const scale =
      length && (MOTION_RADIUS * Math.min(1, Math.sqrt(length / this.fastest))) / length;
    setCoordinates(this.#arrow, { x2: dx * scale, y2: dy * scale });
    setCoordinates(this.#tip, { cx: dx * scale, cy: dy * scale });
    /** @param {number} value */
    const shown = (value) => (source === "missing" && value === 0 ? "?" : significant(value));
    fill(this.#numbers, `dx ${shown(dx)}\ndy ${shown(dy)}\nwheel ${shown(wheel[step])}`);
    ["left", "right"].forEach((side, index) => {
      const [x, y, width] = PAD[`${side}_stick`];
      const [right, up] = [axis(`${side}_x`), axis(`${side}_y`)];
      setCoordinates(this.#sticks[index], {
        cx: x + width / 2 + 12 * right,
        cy: y + width / 2 - 12 * up,
      });
    });
  }

  #keyboard() {
    const keys = KEYBOARD.map((row, line) => {
      let x = 0;
      return row.split(" ").map((key) => {
        const [name, label = name, units = "1"] = key.split(":");
        const code = name.length > 1 ? name : /\d/.test(name) ? `Digit${name}` : `Key${name}`;
        const left = x;
        const width = UNIT * Number(units) - 2;
        x += width + 2;
        const control = this.#control(code, [left, line * UNIT, width, UNIT - 2], 4);
        control.append(svg("text", { x: left + width / 2, y: line * UNIT + 15.5 }, label));
        return control;
      });
    });
    const viewBox = `0 0 ${15 * UNIT} ${KEYBOARD.length * UNIT}`;
    return svg("svg", { class: "keyboard", viewBox, role: "img", "aria-label": "Keyboard" }, keys);
  }

  #mouse() {
    return svg(
      "svg",
      { class: "mouse", viewBox: "0 0 164 88", role: "img", "aria-label": "Mouse" },
      svg("path", { class: "shell", d: "M10 43h54v14a27 27 0 0 1-54 0z" }),
      Object.entries(MOUSE).map(([name, box]) => this.#control(name, box, Math.min(7, box[2] / 2))),
      svg(
        "g",
        { transform: "translate(120 44)" },
        svg("circle", { class: "shell", r: MOTION_RADIUS + 3 }),
        this.#arrow,
        this.#tip,
      ),
    );
  }

  #pad() {
    return svg(
      "svg",
      { class: "pad", viewBox: "0 0 190 88", role: "img", "aria-label": "Gamepad" },
      svg("rect", { class: "outline", x: 1, y: 20, width: 188, height: 67, rx: 28 }),
      Object.entries(PAD).map(([name, box]) =>
        this.#control(name, box, name.startsWith("dpad") ? 2 : box[3] / 2),
      ),
      this.#sticks,
    );
  }

  /**
   * @param {string} name
   * @param {number[]} box
   * @param {number} rx
   */
  #control(name, [x, y, width, height], rx) {
    const control = svg("g", { "data-control": name }, svg("rect", { x, y, width, height, rx }));
    this.#controls.set(name, control);
    return control;
  }
}

/**
 * @param {Element} shape
 * @param {Record<string, number>} coordinates
 */
function setCoordinates(shape, coordinates) {
  for (const [name, value] of Object.entries(coordinates)) shape.setAttribute(name, String(value));
}
