// Correcting the episode in a player. Each edit is on the disk before it is shown.

import { Conflict, episodeLink, get, link, post } from "./api.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { describe } from "./lanes.js";
import { card, messageOf, table } from "./parts.js";
import { ask, keyButton, listen, toast } from "./prompts.js";
import { isAllExcluded, modeSpans } from "./spans.js";

/** @import { Player } from "./player.js" */
/** @typedef {{in: string, id: string, revision: string, operation: Operation, span: Span}} Made */

/** The window fires this once an edit is on the disk. */
export const EDITED = "playtrace-edited";

/** @type {Made[]} The inverses of this tab's edits, which undo sends in any view. */
const made = [];
/** @type {Promise<unknown>} Each edit waits for the revision that the one before it brings. */
let saving = Promise.resolve();
let refusals = 0;

/**
 * Work that was waiting behind a refused edit is dropped, as it was meant to follow that.
 * @param {() => Promise<unknown>} work
 */
function inTurn(work) {
  const before = refusals;
  saving = saving
    .then(() => refusals === before && work())
    .catch((error) => {
      refusals++;
      toast(messageOf(error), true);
    });
  return saving;
}

/**
 * With all that this tab has saved.
 * @param {string} place
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<Episode>}
 */
export async function fetchEpisode(place, id, signal) {
  await saving;
  return get("episode", { in: place, id }, signal);
}

/** @param {string} place */
export function apply(place) {
  return inTurn(async () => {
    await post("apply", { in: place });
    location.assign(link("changes", { in: place }));
  });
}

/** It fires `saved`, and `undone` with the edit as the detail. */
export class Editor extends EventTarget {
  #target = h("span", { class: "target" });
  list = h("div");

  /**
   * @param {string} place
   * @param {Player} player
   * @param {AbortSignal} signal
   */
  constructor(place, player, signal) {
    super();
    this.player = player;
    this.where = { in: place, id: player.episode.episode_id };
    /** @type {[key: string, label: string, does: string, act: () => unknown][]} */
    const actions = [
      ["g", "Gameplay", "Label as gameplay", () => this.#label("gameplay")],
      ["u", "GUI", "Label as GUI", () => this.#label("gui")],
      ["x", "Exclude", "Exclude, or include again", () => this.#exclude()],
      ["t", "Task", "Write a task", () => this.#writeTask()],
      ["z", "Undo", "Undo this tab's last edit", () => inTurn(() => this.#undo())],
      ["a", "Apply", "Apply the corrections to the tables", () => apply(place)],
    ];
    listen(
      signal,
      actions.map(([key, , does, act]) => [[key], does, (event) => event.repeat || act()]),
    );
    const buttons = actions.map(([key, label, , act]) =>
      keyButton(key, label, act, key === "a" ? "primary" : undefined),
    );
    this.tools = h("div", { class: "tools" }, this.#target, buttons);
    player.addEventListener("change", () => {
      const { selection } = player;
      fill(this.#target, selection ? format.steps(selection) : "the span at the playhead");
    });
    this.#list();
  }

  /** Stores the labels that are shown. */
  confirm() {
    if (this.player.revealSelection()) return;
    const [first, end] = this.player.target();
    for (const { span, mode } of modeSpans(this.player.episode)) {
      const [from, to] = [Math.max(first, span[0]), Math.min(end, span[1])];
      if (mode && from < to) this.save({ mode }, [from, to]);
    }
  }

  /** @param {Change} change */
  save(change, span = this.player.target()) {
    return inTurn(async () => {
      await this.#perform({ kind: "add", span, change }, span, this.player.episode.edits.revision);
      toast(`Saved ${format.steps(span)}: ${describe(change)}`);
      this.dispatchEvent(new Event("saved"));
    });
  }

  /** @param {Mode} mode */
  #label(mode) {
    return this.player.revealSelection() || this.save({ mode });
  }

  #exclude() {
    if (this.player.revealSelection()) return;
    return this.save({ exclude: !isAllExcluded(this.player.episode, this.player.target()) });
  }

  async #writeTask() {
    if (this.player.revealSelection()) return;
    const span = this.player.target();
    const input = h("input", {
      required: true,
      pattern: ".*\\S.*",
      title: "Write some words",
      "aria-label": "Task",
      placeholder: "find the key",
    });
    const question = [h("p", {}, `What is the player doing in ${format.steps(span)}?`), input];
    if (await ask("Write a task", question, "Save")) await this.save({ task: input.value }, span);
  }

  async #undo() {
    const last = made.findLast((edit) => edit.in === this.where.in);
    if (!last) return toast("This tab has nothing to undo.");
    const forget = () => made.splice(made.indexOf(last), 1);
    await this.#send(last).catch((error) => {
      if (error instanceof Conflict) forget();
      throw error;
    });
    forget();
    toast(`Undid the edit of ${format.steps(last.span)} in ${format.shortId(last.id)}`);
    const isFollowed = !this.dispatchEvent(
      new CustomEvent("undone", { detail: last, cancelable: true }),
    );
    if (!isFollowed && last.id !== this.where.id) {
      location.assign(episodeLink(last.in, last.id, last.span));
    }
  }

  /**
   * @param {number} number
   * @param {Span} span
   */
  #remove(number, span) {
    // The number is a place in the list that was on screen at the click.
    const { revision } = this.player.episode.edits;
    return inTurn(async () => {
      await this.#perform({ kind: "remove", number }, span, revision);
      toast(`Removed the correction of ${format.steps(span)}; z undoes that`);
    });
  }

  /**
   * Sends an operation, and keeps its inverse for undo.
   * @param {Operation} operation
   * @param {Span} span
   * @param {string} revision
   */
  async #perform(operation, span, revision) {
    const { edits, inverse } = await this.#send({ ...this.where, revision, operation });
    made.push({ ...this.where, revision: edits.revision, operation: inverse, span });
  }

  /** @param {Omit<Made, "span">} request */
  async #send(request) {
    /** @type {() => Promise<Edits>} */
    const current = () => get("edits", this.where);
    /** @type {Saved} */
    const saved = await post("edit", request).catch(async (error) => {
      if (error instanceof Conflict) this.#show(await current());
      throw error;
    });
    dispatchEvent(new Event(EDITED));
    this.#show(request.id === this.where.id ? saved.edits : await current());
    return saved;
  }

  /** @param {Edits} edits */
  #show(edits) {
    const [seen, stored] = [this.player.episode.edits, edits].map(
      (it) => it.revision.split(".")[0],
    );
    // Steps of other footage have other numbers, so the old revision must go on being refused.
    if (seen !== stored) return;
    this.player.setEdits(edits);
    this.#list();
  }

  #list() {
    const rows = this.player.episode.edits.corrections.map((correction) => {
      const { span, number, erase } = correction;
      const go = () => {
        this.player.select(span);
        this.player.seek(span[0]);
      };
      return [
        h("button", { class: "link", onclick: go }, format.steps(span)),
        erase ? "To be erased" : describe(correction),
        !erase &&
          h("button", { class: "link", onclick: () => this.#remove(number, span) }, "Remove"),
      ];
    });
    const listed = table(["Where", "What", ""], rows, 2);
    fill(this.list, rows.length > 0 && card("Corrections", "a later one wins", listed));
  }
}
