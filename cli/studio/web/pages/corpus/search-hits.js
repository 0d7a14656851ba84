// A search's hits, which can be opened, excluded, given a task or saved as a subset.

import { toast } from "../../components/dialogs.js";
import { card, errorMessage } from "../../components/layout.js";
import { framePicture } from "../../components/thumbnail.js";
import { pageUrl, post } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { covers, isAllExcluded } from "../../player/spans.js";
import {
  askForTask,
  editsSaved,
  enqueue,
  keyActions,
  perform,
  undoAndApplyButtons,
} from "./edits.js";
import { saveSubset } from "./save-subset.js";

/**
 * @param {string} folder
 * @param {Filter} filter
 * @param {SearchHit[]} hits
 * @param {boolean} canEdit
 * @param {AbortSignal} signal
 */
export async function hitsCard(folder, filter, hits, canEdit, signal) {
  const tiles = hits.map((hit) => new HitTile(folder, hit));
  const title = format.plural(hits.length, "hit");
  const gallery = h("div", { class: "gallery" }, ...tiles.map(({ element }) => element));
  if (!canEdit) return card(title, "the best come first", gallery);
  const editor = new HitsEditor(folder, filter, tiles);
  await editsSaved();
  await editor.reload();
  return card(title, editor.tools(signal), gallery);
}

class HitTile {
  box = h("input", { type: "checkbox", "aria-label": "Select" });
  state = h("div", { class: "tools" });

  /**
   * @param {string} folder
   * @param {SearchHit} hit
   */
  constructor(folder, hit) {
    const { episode_id: id, step, start, steps, rate } = hit;
    this.hit = hit;
    /** @type {Span} */
    this.span = [start, start + steps];
    const href = pageUrl("episode", { in: folder, id, step, from: start, to: start + steps - 1 });
    const link = h(
      "a",
      { class: "thumbnail", href },
      framePicture(folder, hit, step),
      h("span", { class: "id", title: id }, format.shortId(id)),
      h(
        "span",
        {},
        [hit.game, hit.tester, `score ${hit.score.toFixed(2)}`].filter(Boolean).join(" · "),
      ),
      h("span", {}, `${format.steps(this.span)}, ${format.duration(steps / rate)}`),
    );
    const name = `${format.steps(this.span)} of ${format.shortId(id)}`;
    const parts = [link, hit.matched && h("p", {}, hit.matched), this.state];
    this.element = h("article", { class: "moment", "aria-label": name }, parts);
  }

  /** @param {Edits} edits */
  showEdits(edits) {
    const { task } =
      edits.corrections.findLast(({ task, span }) => task && covers(span, this.hit.step)) ?? {};
    fill(
      this.state,
      isAllExcluded({ edits }, this.span) && h("span", { class: "chip bad" }, "Excluded"),
      task && h("span", { class: "chip mark", title: task }, `“${task}”`),
    );
  }
}

/** Acts on the hits that are selected. */
class HitsEditor {
  /** @type {Record<string, Edits>} The saved corrections, by episode. */
  #edits = {};
  #count = h("span", { role: "status" });

  /**
   * @param {string} folder
   * @param {Filter} filter
   * @param {HitTile[]} tiles
   */
  constructor(folder, filter, tiles) {
    this.folder = folder;
    this.filter = filter;
    this.tiles = tiles;
    tiles.forEach(({ element, box }, index) => {
      const onclick = () => this.#selectFirst(index + 1);
      box.addEventListener("change", () => this.#showCount());
      element.append(box, h("button", { class: "link", onclick }, "Select up to here"));
    });
    this.#showCount();
  }

  /** @param {AbortSignal} signal */
  tools(signal) {
    const selectAll = () => {
      const { length } = this.tiles;
      this.#selectFirst(this.#selected().length === length ? 0 : length);
    };
    /** @type {(action: (tiles: HitTile[]) => unknown) => () => unknown} */
    const withSelected = (action) => () => {
      const tiles = this.#selected();
      return tiles.length > 0 ? action(tiles) : toast("Select some hits first.");
    };
    const buttons = keyActions(signal, [
      ["e", "Select all", "Select every hit, or none", selectAll],
      ["x", "Exclude", "Exclude, or include again", withSelected((tiles) => this.#exclude(tiles))],
      ["t", "Task", "Write a task", withSelected((tiles) => this.#writeTask(tiles))],
      ["s", "Save as subset", "Save as a subset", withSelected((tiles) => this.#save(tiles))],
    ]);
    const isShown = (/** @type {{id: string}} */ undone) => Object.hasOwn(this.#edits, undone.id);
    const undoAndApply = undoAndApplyButtons(this.folder, signal, () => this.reload(), isShown);
    return h("span", { class: "tools" }, this.#count, buttons, undoAndApply);
  }

  async reload() {
    const ids = [...new Set(this.tiles.map(({ hit }) => hit.episode_id))];
    this.#edits = await post("edits-of", { in: this.folder, ids });
    for (const tile of this.tiles) tile.showEdits(this.#edits[tile.hit.episode_id]);
  }

  #selected() {
    return this.tiles.filter(({ box }) => box.checked);
  }

  /** @param {number} count */
  #selectFirst(count) {
    this.tiles.forEach(({ box }, index) => (box.checked = index < count));
    this.#showCount();
  }

  #showCount() {
    fill(this.#count, `${format.count(this.#selected().length)} selected`);
  }

  /** @param {HitTile[]} tiles */
  #exclude(tiles) {
    const isExcluded = (/** @type {HitTile} */ { hit, span }) =>
      isAllExcluded({ edits: this.#edits[hit.episode_id] }, span);
    return enqueue(() => this.#correct(tiles, { exclude: !tiles.every(isExcluded) }));
  }

  /** @param {HitTile[]} tiles */
  async #writeTask(tiles) {
    const task = await askForTask(`the ${format.plural(tiles.length, "selected span")}`);
    if (task !== null) await enqueue(() => this.#correct(tiles, { task }));
  }

  /** @param {HitTile[]} tiles */
  #save(tiles) {
    const spans = tiles.map(({ hit: { episode_id, footage }, span }) => ({
      episode_id,
      footage,
      span,
    }));
    const what = `the steps of the ${format.plural(tiles.length, "selected hit")}`;
    return saveSubset(this.folder, this.filter, what, spans);
  }

  /**
   * @param {HitTile[]} tiles
   * @param {Change} change
   */
  async #correct(tiles, change) {
    const batch = Symbol();
    /** @type {Map<string, string>} The revision that each recording has after this batch's edits. */
    const revisions = new Map();
    let saved = 0;
    try {
      for (const { hit, span } of tiles) {
        const { episode_id: id, recording_id, footage } = hit;
        // The hit's own footage is quoted, so that steps which were renumbered since are refused.
        const shown = `${footage}.${this.#edits[id].revision.split(".")[1]}`;
        const revision = revisions.get(recording_id) ?? shown;
        /** @type {Operation} */
        const operation = { kind: "add", span, change };
        const request = { in: this.folder, id, revision, operation };
        const edits = await perform(request, { span, batch }, () => this.reload());
        revisions.set(recording_id, edits.revision);
        saved++;
      }
    } catch (error) {
      const before = `The first ${format.plural(saved, "span")} of ${tiles.length} got the edit. For the rest:`;
      throw saved > 0 ? new Error(`${before} ${errorMessage(error)}`) : error;
    } finally {
      await this.reload();
    }
    toast(`Saved ${format.plural(saved, "span")}: ${format.change(change)}`);
  }
}
