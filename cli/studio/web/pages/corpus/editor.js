// The toolbar that corrects the episode in a player. Each edit is on the disk before it is shown.

import { confirmDialog, toast } from "../../components/dialogs.js";
import { card, errorMessage, table } from "../../components/layout.js";
import { addShortcuts, keyButton } from "../../components/shortcuts.js";
import { Conflict, episodeUrl, get, pageUrl, post } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { isAllExcluded, modeSpans } from "../../player/spans.js";

/** @import { Player } from "../../player/player.js" */
/** @typedef {{in: string, id: string, revision: string, operation: Operation, span: Span}} UndoEntry */

/** The window fires this once an edit is on the disk. */
export const EDITED = "playtrace-edited";

/** @type {UndoEntry[]} The inverses of this tab's edits, which undo sends on any page. */
const undoStack = [];
/** @type {Promise<unknown>} Each edit waits for the revision that the one before it brings. */
let saving = Promise.resolve();
let refusals = 0;

/**
 * Queues work behind the pending edits. It is dropped if one is refused, as it was meant to follow.
 * @param {() => Promise<unknown>} work
 */
function enqueue(work) {
  const before = refusals;
  saving = saving
    .then(() => refusals === before && work())
    .catch((error) => {
      refusals++;
      toast(errorMessage(error), true);
    });
  return saving;
}

/**
 * Fetches an episode once this tab's pending edits have been saved.
 * @param {string} folder
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<Episode>}
 */
export async function fetchEpisode(folder, id, signal) {
  await saving;
  return get("episode", { in: folder, id }, signal);
}

/** @param {string} folder */
export function apply(folder) {
  return enqueue(async () => {
    await post("apply", { in: folder });
    location.assign(pageUrl("changes", { in: folder }));
  });
}

/** The editor fires `saved`, and `undone` with the edit as the detail. */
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
    /** @type {[key: string, label: string, description: string, action: () => unknown][]} */
    const actions = [
      ["g", "Gameplay", "Label as gameplay", () => this.#label("gameplay")],
      ["u", "GUI", "Label as GUI", () => this.#label("gui")],
      ["x", "Exclude", "Exclude, or include again", () => this.#exclude()],
      ["t", "Task", "Write a task", () => this.#writeTask()],
      ["z", "Undo", "Undo this tab's last edit", () => enqueue(() => this.#undo())],
      ["a", "Apply", "Apply the corrections to the tables", () => apply(folder)],
    ];
    addShortcuts(
      signal,
      actions.map(([key, , description, action]) => [
        [key],
        description,
        (event) => event.repeat || action(),
      ]),
    );
    const buttons = actions.map(([key, label, , action]) =>
      keyButton(key, label, action, key === "a" ? "primary" : undefined),
    );
    this.tools = h("div", { class: "tools" }, this.#target, buttons);
    player.addEventListener("change", () => {
      const { selection } = player;
      fill(this.#target, selection ? format.steps(selection) : "the span at the playhead");
    });
    this.#drawList();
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
    const input = h("input", {
      required: true,
      pattern: ".*\\S.*",
      title: "Write some words",
      "aria-label": "Task",
      placeholder: "find the key",
    });
    const question = [h("p", {}, `What is the player doing in ${format.steps(span)}?`), input];
    if (await confirmDialog("Write a task", question, "Save"))
      await this.save({ task: input.value }, span);
  }

  async #undo() {
    const last = undoStack.findLast((edit) => edit.in === this.episodeKey.in);
    if (!last) return toast("This tab has nothing to undo.");
    const forget = () => undoStack.splice(undoStack.indexOf(last), 1);
    await this.#send(last).catch((error) => {
      if (error instanceof Conflict) forget();
      throw error;
    });
    forget();
    toast(`Undid the edit of ${format.steps(last.span)} in ${format.shortId(last.id)}`);
    const isFollowed = !this.dispatchEvent(
      new CustomEvent("undone", { detail: last, cancelable: true }),
    );
    if (!isFollowed && last.id !== this.episodeKey.id) {
      location.assign(episodeUrl(last.in, last.id, last.span));
    }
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
   * Sends an operation, and keeps its inverse for undo.
   * @param {Operation} operation
   * @param {Span} span
   * @param {string} revision
   */
  async #perform(operation, span, revision) {
    const { edits, inverse } = await this.#send({ ...this.episodeKey, revision, operation });
    undoStack.push({ ...this.episodeKey, revision: edits.revision, operation: inverse, span });
  }

  /** @param {Omit<UndoEntry, "span">} request */
  async #send(request) {
    /** @type {() => Promise<Edits>} */
    const current = () => get("edits", this.episodeKey);
    /** @type {EditResponse} */
    const saved = await post("edit", request).catch(async (error) => {
      if (error instanceof Conflict) this.#setEdits(await current());
      throw error;
    });
    dispatchEvent(new Event(EDITED));
    this.#setEdits(request.id === this.episodeKey.id ? saved.edits : await current());
    return saved;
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
