// The episode player: a frame, its input and the timeline, which always show the same step.

import { toast } from "../components/dialogs.js";
import { errorMessage, modeChip } from "../components/layout.js";
import { addShortcuts, keyButton } from "../components/shortcuts.js";
import { context2d, fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { Devices } from "./devices.js";
import { FrameCache } from "./frames.js";
import { Sound } from "./sound.js";
import { awaitsLabel, covers, isExcludedAt, labelAt, modeSpans, namesAt } from "./spans.js";
import { Timeline } from "./timeline.js";

const SPEEDS = [0.25, 0.5, 1, 2, 4];

/** The player fires `change` when its step or its selection changes. */
export class Player extends EventTarget {
  step = 0;
  /** @type {Span | null} */
  selection = null;
  /** @type {AbortController | null} */
  #playing = null;
  #isLoading = false;
  #canvas = h("canvas", { role: "img", "aria-label": "Picture" });
  #pointer = h("i", { class: "pointer", hidden: true });
  #notice = h("p", { class: "notice" });
  #facts = h("div", { class: "facts" });
  #position = h("span", { class: "position" });
  #button = keyButton("Space", "Play", () => this.#toggle(), "play");
  #muteButton = keyButton("m", "Mute", () => this.#toggleMute());
  #speed = h(
    "select",
    { "aria-label": "Speed", onchange: () => this.#speed.blur() },
    SPEEDS.map((value) => h("option", { value, selected: value === 1 }, `${value}×`)),
  );

  /**
   * @param {string} folder
   * @param {Episode} episode
   * @param {AbortSignal} signal
   */
  constructor(folder, episode, signal) {
    super();
    this.episode = episode;
    this.signal = signal;
    this.frames = new FrameCache(folder, episode, signal);
    this.sound = new Sound(folder, episode, signal);
    this.devices = new Devices(episode);
    this.timeline = new Timeline(this, signal);
    const picture = h("div", { class: "frame" }, this.#canvas, this.#pointer);
    this.screen = h("div", { class: "screen" }, picture, this.#notice);
    const beside = h("div", { class: "beside" }, this.#facts, this.devices.element);
    this.stage = h("div", { class: "stage" }, this.screen, beside);
    const mute = episode.has_audio && this.#muteButton;
    this.transport = h("div", { class: "tools" }, this.#button, this.#speed, mute, this.#position);
    this.#addShortcuts();
  }

  /**
   * The whole player as one element.
   * @param {Child} tools The page's own buttons, which go beside the playback controls.
   */
  panel(tools) {
    const toolbar = h("div", { class: "toolbar" }, this.transport, tools);
    return h("section", { class: "card player" }, this.stage, toolbar, this.timeline.element);
  }

  /** @param {number} step */
  seek(step) {
    this.#pause();
    this.#setStep(step);
  }

  /** @param {Span | null} span */
  select(span) {
    this.selection = span;
    this.timeline.follow();
    this.dispatchEvent(new Event("change"));
  }

  /** What an edit applies to: the selection, or else the span of one mode at the playhead. */
  target() {
    const around = modeSpans(this.episode).find(({ span }) => covers(span, this.step));
    return this.selection ?? around?.span ?? /** @type {Span} */ ([0, this.episode.steps]);
  }

  /** If the selection is off screen, shows it and says so. An edit must then be asked for again. */
  revealSelection() {
    const { selection } = this;
    if (!selection || this.timeline.isVisible(selection)) return false;
    this.timeline.zoomTo(selection);
    this.seek(selection[0]);
    this.stage.scrollIntoView({ block: "nearest" });
    this.timeline.element.scrollIntoView({ block: "nearest" });
    toast(
      `Nothing was changed, as ${format.steps(selection)} were selected off screen. Here they are.`,
    );
    return true;
  }

  /** @param {Edits} edits */
  setEdits(edits) {
    this.episode.edits = edits;
    this.timeline.refresh();
    this.#setStep(this.step);
  }

  #addShortcuts() {
    const { episode, timeline } = this;
    /** @type {(sign: number) => (event: KeyboardEvent) => void} */
    const move = (sign) => (event) =>
      this.seek(this.step + sign * (event.shiftKey ? episode.rate : 1));
    const starts = () => modeSpans(episode).map(({ span }) => span[0]);
    const earlier = () => starts().findLast((start) => start < this.step) ?? 0;
    const later = () => starts().find((start) => start > this.step) ?? episode.steps;
    const begin = () => this.select([this.step, Math.max(this.selection?.[1] ?? 0, this.step + 1)]);
    const end = () => this.select([Math.min(this.selection?.[0] ?? 0, this.step), this.step + 1]);
    addShortcuts(this.signal, [
      [[" "], "Play or pause. Inside the selection, playback loops", () => this.#toggle()],
      [["ArrowLeft"], "Go back one step, or one second with Shift", move(-1)],
      [["ArrowRight"], "Go forward one step, or one second with Shift", move(1)],
      [["Home"], "Go to the first step", () => this.seek(0)],
      [["End"], "Go to the last step", () => this.seek(episode.steps)],
      [["["], "Go to the previous change of mode", () => this.seek(earlier())],
      [["]"], "Go to the next change of mode", () => this.seek(later())],
      [["+", "="], "Zoom in, as Ctrl with the wheel does", () => timeline.zoom(2)],
      [["-"], "Zoom out", () => timeline.zoom(0.5)],
      [["i"], "Start the selection here", begin],
      [["o"], "End the selection here", end],
      [["Escape"], "Clear the selection", () => this.select(null)],
    ]);
    if (episode.has_audio)
      addShortcuts(this.signal, [
        [["m"], "Mute the sound, or hear it again", () => this.#toggleMute()],
      ]);
  }

  #toggleMute() {
    this.sound.isMuted = !this.sound.isMuted;
    this.#muteButton.firstChild?.replaceWith(this.sound.isMuted ? "Unmute" : "Mute");
  }

  #toggle() {
    if (this.#playing) this.#pause();
    else this.#play();
  }

  #pause() {
    this.#playing?.abort();
    this.#playing = null;
    this.sound.stop();
    this.#button.firstChild?.replaceWith("Play");
  }

  async #play() {
    const { signal } = (this.#playing = new AbortController());
    this.#button.firstChild?.replaceWith("Pause");
    const loop = this.selection && covers(this.selection, this.step) ? this.selection : null;
    const [first, end] = loop ?? [0, this.episode.steps];
    let position = this.step + 1 < end ? this.step : first;
    let lastTime = performance.now();
    while (!signal.aborted && !this.signal.aborted) {
      const now = performance.now();
      const rate = this.episode.rate * Number(this.#speed.value);
      // Time stands still while a picture is on its way.
      if (!this.#isLoading) position += (Math.min(now - lastTime, 100) / 1000) * rate;
      if (position >= end && !loop) return this.seek(end - 1);
      if (position >= end) position = first;
      lastTime = now;
      if (Math.floor(position) !== this.step) this.#setStep(Math.floor(position));
      if (this.episode.has_video) this.frames.prefetch(this.step);
      if (rate === this.episode.rate) this.sound.follow(position / rate);
      else this.sound.stop();
      await new Promise(requestAnimationFrame);
    }
  }

  /** @param {number} step */
  #setStep(step) {
    this.step = Math.min(Math.max(Math.trunc(step) || 0, 0), this.episode.steps - 1);
    this.timeline.follow();
    this.dispatchEvent(new Event("change"));
    if (!this.#isLoading) this.#catchUp();
  }

  /** One picture is asked for at a time, so that dragging never builds a queue. */
  async #catchUp() {
    this.#isLoading = true;
    for (let shown = -1; shown !== this.step && !this.signal.aborted;) {
      shown = this.step;
      const problem = await this.#paint(shown).catch(errorMessage);
      if (problem && this.episode.has_video) this.#pause();
      fill(this.#notice, problem);
      this.screen.classList.toggle("blank", Boolean(problem));
      this.#showStep(shown);
    }
    this.#isLoading = false;
  }

  /** @param {number} step */
  async #paint(step) {
    if (!this.episode.has_video) return "This episode has no video.";
    const { strip, top, width, height } = await this.frames.picture(step);
    [this.#canvas.width, this.#canvas.height] = [width, height];
    this.screen.style.setProperty("--shape", String(width / height));
    context2d(this.#canvas).drawImage(strip, 0, top, width, height, 0, 0, width, height);
    return null;
  }

  /** @param {number} step */
  #showStep(step) {
    const { episode } = this;
    const { timeline, rate, steps } = episode;
    this.screen.dataset.step = String(step);
    this.devices.show(step);
    const cursor = timeline.cursor[step];
    this.#pointer.hidden = !cursor;
    [this.#pointer.style.left, this.#pointer.style.top] = (cursor ?? [0, 0]).map(
      (fraction) => `${100 * fraction}%`,
    );
    const time = h("b", {}, format.clock(step / rate, 2));
    fill(this.#position, time, ` step ${step} of 0–${steps - 1}`);

    const { mode, confidence, source } = labelAt(episode, step);
    const flags = namesAt(timeline.flags, step).filter((flag) => flag !== "excluded");
    /** @type {(names: string[], kind: string) => Child} */
    const chips = (names, kind) =>
      names.map((name) => h("span", { class: `chip ${kind}` }, format.words(name)));
    const origin = `${confidence.toFixed(2)} by ${format.words(source ?? "")}`;
    const label = mode && [modeChip(mode), h("span", {}, origin)];
    const screen = timeline.screens.find(({ span }) => covers(span, step));
    const screenLine =
      timeline.screens.length > 0 &&
      h(
        "div",
        {},
        screen && ["Screen", h("b", { class: !screen.name && "id" }, screen.name ?? screen.id)],
      );
    const isOutside = timeline.outside_subset.some((span) => covers(span, step));
    const tags = [
      chips(isOutside ? ["not in this subset"] : [], ""),
      chips(isExcludedAt(episode, step) ? ["excluded"] : [], "bad"),
      chips(awaitsLabel(episode, step) ? ["no mode until Apply"] : [], ""),
      chips(flags, "flag"),
      chips(namesAt(timeline.marks, step), "mark"),
      chips(namesAt(timeline.actions, step), ""),
    ];
    fill(this.#facts, h("div", {}, label), screenLine, h("div", {}, tags));
  }
}
