// The zoomable timeline: a click seeks, a drag selects, and Ctrl with the wheel zooms.

import { context2d, fill, h } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { buildLanes } from "./lanes.js";

/** @import { Lane } from "./lanes.js" */

/**
 * What the timeline needs of the player that it controls.
 * @typedef {{episode: Episode, step: number, selection: Span | null,
 *   seek: (step: number) => void, select: (span: Span) => void}} Playback
 */

const INFERRED_TINT = 0.25;
const RULER_HEIGHT = 22;
const MIN_STEPS = 16;
const DRAG_PIXELS = 4;
const TICK_PIXELS = 80;
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];

export class Timeline {
  #canvas = h("canvas", { role: "img", "aria-label": "Timeline" });
  #playhead = h("div", { class: "playhead" });
  #selection = h("div", { class: "selection" });
  #thumb = h("i");
  #names = h("div", { class: "names", style: { "padding-top": `${RULER_HEIGHT}px` } });
  /** @type {Lane[]} */
  #lanes = [];
  #first = 0;
  #length;

  /**
   * @param {Playback} player
   * @param {AbortSignal} signal
   */
  constructor(player, signal) {
    this.player = player;
    this.steps = this.#length = player.episode.steps;
    const minimap = h("div", { class: "minimap", title: "The part that is shown" }, this.#thumb);
    const tracks = h("div", { class: "tracks" }, this.#canvas, this.#selection, this.#playhead);
    this.element = h("div", { class: "timeline" }, this.#names, h("div", {}, tracks, minimap));
    this.#canvas.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    onDrag(this.#canvas, (from, to) => this.#onDrag(from, to));
    onDrag(minimap, (_from, to) =>
      this.#setRange(to * this.steps - this.#length / 2, this.#length),
    );
    const observer = new ResizeObserver(() => this.#draw());
    observer.observe(minimap);
    signal.addEventListener("abort", () => observer.disconnect());
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    scheme.addEventListener("change", () => this.#draw(), { signal });
    this.refresh();
  }

  /** Rebuilds the lanes, as is needed after the corrections have changed. */
  refresh() {
    this.#lanes = buildLanes(this.player.episode);
    const names = this.#lanes.map(({ name, height }) =>
      h("span", { title: name, style: { "line-height": `${height}px` } }, name),
    );
    fill(this.#names, names);
    this.#draw();
  }

  /** Whether any of a span can be seen. @param {Span} span */
  isVisible([first, end]) {
    const { top, bottom } = this.#canvas.getBoundingClientRect();
    const isInRange = first < this.#first + this.#length && end > this.#first;
    return isInRange && bottom > 0 && top < innerHeight;
  }

  /** Keeps the playhead in sight. */
  follow() {
    const { step } = this.player;
    const isSeen = step >= this.#first && step + 1 <= this.#first + this.#length;
    if (isSeen) this.#placeMarkers();
    else this.#setRange(step - this.#length / 4, this.#length);
  }

  /**
   * @param {number} factor
   * @param {number} around The step that stays in its place.
   */
  zoom(factor, around = this.player.step + 0.5) {
    const length = Math.min(Math.max(this.#length / factor, MIN_STEPS), this.steps);
    this.#setRange(around - ((around - this.#first) * length) / this.#length, length);
  }

  /** Shows a span with what is around it. @param {Span} span */
  zoomTo([first, end]) {
    const length = Math.min(Math.max(4 * (end - first), 10 * this.player.episode.rate), this.steps);
    this.#setRange((first + end - length) / 2, length);
  }

  /**
   * @param {number} first
   * @param {number} length
   */
  #setRange(first, length) {
    this.#first = Math.min(Math.max(first, 0), this.steps - length);
    this.#length = length;
    this.#draw();
  }

  /** @param {WheelEvent} event */
  #onWheel(event) {
    const width = this.#canvas.clientWidth;
    const sideways = event.shiftKey ? event.deltaY || event.deltaX : event.deltaX;
    if (event.ctrlKey || event.metaKey) {
      this.zoom(2 ** (-event.deltaY / 200), this.#first + (event.offsetX / width) * this.#length);
    } else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) {
      this.#setRange(this.#first + (sideways / width) * this.#length, this.#length);
    } else {
      return;
    }
    event.preventDefault();
  }

  /**
   * @param {number} from
   * @param {number} to Both are fractions of the width.
   */
  #onDrag(from, to) {
    const [start, step] = [from, to].map((share) =>
      Math.min(Math.floor(this.#first + share * this.#length), this.steps - 1),
    );
    const isDrag = Math.abs(to - from) * this.#canvas.clientWidth >= DRAG_PIXELS;
    if (isDrag) this.player.select([Math.min(start, step), Math.max(start, step) + 1]);
    this.player.seek(step);
  }

  #placeMarkers() {
    const { step, selection } = this.player;
    /** @type {(mark: HTMLElement, span: Span, first: number, length: number) => void} */
    const stretch = ({ style }, [from, end], first, length) => {
      style.left = `${(100 * (from - first)) / length}%`;
      style.width = `${(100 * (end - from)) / length}%`;
    };
    stretch(this.#playhead, [step, step + 1], this.#first, this.#length);
    stretch(this.#selection, selection ?? [0, 0], this.#first, this.#length);
    stretch(this.#thumb, [this.#first, this.#first + this.#length], 0, this.steps);
    this.#selection.hidden = !selection;
  }

  #draw() {
    this.#placeMarkers();
    const canvas = this.#canvas;
    const height = this.#lanes.reduce((sum, lane) => sum + lane.height, RULER_HEIGHT);
    canvas.style.height = `${height}px`;
    const width = canvas.clientWidth;
    if (width === 0) return;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const context = context2d(canvas);
    const style = getComputedStyle(canvas);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `11px ${style.fontFamily}`;
    context.textBaseline = "middle";
    /** @type {Map<string, string>} */
    const colours = new Map();
    /** @param {string} name */
    const setColour = (name) => {
      if (!colours.has(name)) colours.set(name, style.getPropertyValue(`--${name}`));
      context.fillStyle = colours.get(name) ?? "";
    };
    const pen = { context, setColour, width, scale: width / this.#length, first: this.#first };
    let top = RULER_HEIGHT;
    for (const lane of this.#lanes) {
      setColour("track");
      context.fillRect(0, top + 1, width, lane.height - 2);
      drawBlocks(pen, lane, top + 1, lane.height - 2);
      drawValues(pen, lane, top + 1, lane.height - 2);
      const tints = (lane.inferred ?? []).map((span) => ({ span, colour: "flag" }));
      context.globalAlpha = INFERRED_TINT;
      drawBlocks(pen, { ...lane, blocks: tints }, top + 1, lane.height - 2);
      context.globalAlpha = 1;
      top += lane.height;
    }
    drawRuler(pen, this.player.episode.rate);
  }
}

/**
 * @typedef {{context: CanvasRenderingContext2D, setColour: (colour: string) => void, width: number,
 *   scale: number, first: number}} Pen
 */

/** @type {(pen: Pen, lane: Lane, top: number, height: number) => void} */
function drawBlocks({ context, setColour, width, scale, first }, { blocks = [] }, top, height) {
  for (const { span, colour, share = 1, text } of blocks) {
    const [left, right] = span.map((step) => Math.min(Math.max((step - first) * scale, 0), width));
    if (left === right) continue;
    setColour(colour);
    const length = Math.max(right - left - (scale > 2 ? 1 : 0), 1);
    context.fillRect(left, top + (1 - share) * height, length, share * height);
    if (text && length > 20 && context.measureText(text).width + 10 < length) {
      setColour("on-colour");
      context.fillText(text, left + 5, top + height / 2 + 0.5);
    }
  }
}

/** Each column of pixels reaches to the extremes of its steps.
 * @type {(pen: Pen, lane: Lane, top: number, height: number) => void} */
function drawValues(
  { context, setColour, width, scale, first },
  { values, limit = 1 },
  top,
  height,
) {
  if (!values) return;
  setColour("input");
  for (let x = 0; x < width; x++) {
    let [low, high] = [0, 0];
    const end = Math.min(first + (x + 1) / scale, values.length);
    for (let step = Math.floor(first + x / scale); step < end; step++) {
      [low, high] = [Math.min(low, values[step]), Math.max(high, values[step])];
    }
    if (low === high) continue;
    const unit = height / 2 / limit;
    context.fillRect(x, top + height / 2 - high * unit, 1, Math.max((high - low) * unit, 1));
  }
}

/** @type {(pen: Pen, rate: number) => void} */
function drawRuler({ context, setColour, width, scale, first }, rate) {
  const every = TICK_SECONDS.find((seconds) => seconds * rate * scale >= TICK_PIXELS) ?? 7200;
  setColour("faint");
  for (let tick = Math.ceil(first / rate / every); ; tick++) {
    const x = Math.round((tick * every * rate - first) * scale);
    if (x >= width) return;
    context.fillRect(x, 6, 1, RULER_HEIGHT - 8);
    context.fillText(clock(tick * every, every < 1 ? 1 : 0), x + 5, 11);
  }
}

/**
 * @param {HTMLElement} element
 * @param {(from: number, to: number) => void} moved It is given fractions of the element's width.
 */
function onDrag(element, moved) {
  let from = 0;
  /** @param {PointerEvent} event */
  const share = ({ clientX }) => {
    const { left, width } = element.getBoundingClientRect();
    return Math.min(Math.max((clientX - left) / width, 0), 1);
  };
  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    moved((from = share(event)), from);
  });
  element.addEventListener("pointermove", (event) => {
    if (element.hasPointerCapture(event.pointerId)) moved(from, share(event));
  });
}
