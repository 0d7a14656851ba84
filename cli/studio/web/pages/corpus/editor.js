// The toolbar that corrects the episode in a player. Each edit is on the disk before it is shown.

import { toast } from "../../components/dialogs.js";
import { card, table } from "../../components/layout.js";
import { get } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { isAllExcluded, modeSpans } from "../../player/spans.js";
import { askForTask, editsSaved, enqueue, keyActions, perform } from "./edits.js";

/** @import { Player } from "../../player/player.js" */

/**
 * Fetches an episode once this tab's pending edits have been saved.
 * @param {string} folder
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<Episode>}
 */
export async function fetchEpisode(folder, id, signal) {
  await editsSaved();
  return get("episode", { in: folder, id }, signal);
}

/** The editor fires `saved` once an edit is on the disk. */
export class Editor extends EventTarget {
  #target = h("span", { class: "target" });
  list = h("div");

  /**
   * @param {string} folder
   * @param {Player} player
   * @param {AbortSignal} signal
   */
  constructor(folder, player, signal) {
    super();
    this.player = player;
    this.episodeKey = { in: folder, id: player.episode.episode_id };
    const buttons = keyActions(signal, [
      ["g", "Gameplay", "Label as gameplay", () => this.#label("gameplay")],
      ["u", "GUI", "Label as GUI", () => this.#label("gui")],
      ["x", "Exclude", "Exclude, or include again", () => this.#exclude()],
      ["t", "Task", "Write a task", () => this.#writeTask()],
    ]);
    this.tools = h("div", { class: "tools" }, this.#target, buttons);
    player.addEventListener("change", () => {
      const { selection } = player;
      fill(this.#target, selection ? format.steps(selection) : "the span at the playhead");
    });
    this.#drawList();
  }

  /** Shows the corrections that are stored now. */
  async reload() {
    /** @type {Edits} */
    const edits = await get("edits", this.episodeKey);
    if (edits.revision !== this.player.episode.edits.revision) this.#setEdits(edits);
  }

  /** Saves the labels that are shown as corrections, which confirms them. */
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
    return enqueue(async () => {
      await this.#perform({ kind: "add", span, change }, span, this.player.episode.edits.revision);
      toast(`Saved ${format.steps(span)}: ${format.change(change)}`);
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
    const task = await askForTask(format.steps(span));
    if (task !== null) await this.save({ task }, span);
  }

  /**
   * @param {number} number
   * @param {Span} span
   */
  #remove(number, span) {
    // The number is a position in the list that was on screen at the click.
    const { revision } = this.player.episode.edits;
    return enqueue(async () => {
      await this.#perform({ kind: "remove", number }, span, revision);
      toast(`Removed the correction of ${format.steps(span)}; z undoes that`);
    });
  }

  /**
   * @param {Operation} operation
   * @param {Span} span
   * @param {string} revision
   */
  async #perform(operation, span, revision) {
    const request = { ...this.episodeKey, revision, operation };
    this.#setEdits(await perform(request, { span }, () => this.reload()));
  }

  /** @param {Edits} edits */
  #setEdits(edits) {
    const [shownFootage, storedFootage] = [this.player.episode.edits, edits].map(
      (version) => version.revision.split(".")[0],
    );
    // Steps of other footage have other numbers, so the old revision must go on being refused.
    if (shownFootage !== storedFootage) return;
    this.player.setEdits(edits);
    this.#drawList();
  }

  #drawList() {
    const rows = this.player.episode.edits.corrections.map((correction) => {
      const { span, number, erase } = correction;
      const go = () => {
        this.player.select(span);
        this.player.seek(span[0]);
      };
      return [
        h("button", { class: "link", onclick: go }, format.steps(span)),
        erase ? "To be erased" : format.change(correction),
        !erase &&
          h("button", { class: "link", onclick: () => this.#remove(number, span) }, "Remove"),
      ];
    });
    const listed = table(["Steps", "Correction", ""], rows, 2);
    fill(
      this.list,
      rows.length > 0 && card("Corrections", "a later correction overrides an earlier one", listed),
    );
  }
}
