// The first part of Review: a picture of each screen, to confirm, flip or name.

import { confirmDialog, toast } from "../../components/dialogs.js";
import { card, modeChip, stateChips } from "../../components/layout.js";
import { addShortcuts, keyButton } from "../../components/shortcuts.js";
import { framePicture } from "../../components/thumbnail.js";
import { pageUrl } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { enqueue, keyActions, perform, undoAndApplyButtons } from "./edits.js";

/** @import { LiveData } from "./live-data.js" */

/**
 * @param {string} folder
 * @param {LiveData<Questions>} questions
 * @param {ReviewBar} bar
 * @param {AbortSignal} signal
 */
export function screensReview(folder, questions, bar, signal) {
  return new ScreensReview(folder, questions, bar, signal).element;
}

/** @param {ScreenRow} screen */
function isOpen({ state }) {
  return state === "unanswered" || state === "removed";
}

class ScreensReview {
  element = h("div");
  /** @type {string | undefined} The id of the screen that the keys act on. */
  #current;
  /** @type {Set<string>} The games that show all their screens. */
  #expanded = new Set();
  /** @type {Set<string>} The screens whose answers are on their way to the disk. */
  #saving = new Set();
  /** @type {Map<string, HTMLElement>} Pictures are kept, so that a redraw does not fetch them. */
  #pictures = new Map();

  /**
   * @param {string} folder
   * @param {LiveData<Questions>} questions
   * @param {ReviewBar} bar
   * @param {AbortSignal} signal
   */
  constructor(folder, questions, bar, signal) {
    this.folder = folder;
    this.questions = questions;
    this.bar = bar;
    /** @type {(action: (id: string) => unknown) => (event: KeyboardEvent) => unknown} */
    const onCurrent = (action) => (event) =>
      !event.repeat && this.#current && action(this.#current);
    addShortcuts(signal, [
      [["Enter"], "Confirm the screen's mode", onCurrent((id) => this.#confirm(id))],
      [["f"], "Flip the screen's mode", onCurrent((id) => this.#flip(id))],
      [["n"], "Name the screen", onCurrent((id) => this.#name(id))],
      [["j", "ArrowRight"], "Next screen", () => this.#move(1)],
      [["k", "ArrowLeft"], "Previous screen", () => this.#move(-1)],
      [["m"], "Show the game's other screens", onCurrent((id) => this.#expand(id))],
    ]);
    const toSpans = () => location.assign(pageUrl("review", { in: folder, part: "spans" }));
    const show = (/** @type {{screen?: string}} */ { screen }) => {
      if (screen) this.#select(screen);
      return Boolean(screen);
    };
    bar.setTools([
      ...keyActions(signal, [["s", "Go on to the spans", "Go on to the spans", toSpans]]),
      ...undoAndApplyButtons(folder, signal, () => questions.reload(), show),
    ]);
    questions.follow(() => this.#draw());
  }

  #all() {
    return this.questions.data.games.flatMap((game) => game.screens);
  }

  /** @param {Game} game */
  #shownOf({ name, screens }) {
    const asked = screens.filter((screen) => screen.is_asked);
    const isShown = (/** @type {ScreenRow} */ screen) =>
      this.#expanded.has(name) || !isOpen(screen) || screen.id === this.#current;
    return [...asked, ...screens.filter((screen) => !screen.is_asked && isShown(screen))];
  }

  #shown() {
    return this.questions.data.games.flatMap((game) => this.#shownOf(game));
  }

  /** @param {string} id */
  #select(id) {
    this.#current = id;
    this.#draw();
    this.element.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  /** @param {number} offset */
  #move(offset) {
    const shown = this.#shown();
    const next = shown[shown.findIndex(({ id }) => id === this.#current) + offset];
    if (next) this.#select(next.id);
  }

  /** @param {string} id Any screen of the game. */
  #expand(id) {
    const { games } = this.questions.data;
    const game = games.find(({ screens }) => screens.some((screen) => screen.id === id));
    if (game) this.#expanded.add(game.name);
    this.#draw();
  }

  /** @param {string} id */
  #confirm(id) {
    this.#save(id, (label) => label);
    this.#advanceFrom(id);
  }

  /** @param {string} id */
  #flip(id) {
    this.#save(id, ({ mode, name }) => ({ mode: mode === "gui" ? "gameplay" : "gui", name }));
    this.#advanceFrom(id);
  }

  /** Naming stays on the screen, whose mode may still need a flip. @param {string} id */
  async #name(id) {
    this.#select(id);
    const value = this.#all().find((screen) => screen.id === id)?.name ?? "";
    const input = h("input", { value, "aria-label": "Name", placeholder: "inventory" });
    const question = h("p", {}, "What is this screen called? A name also confirms its mode.");
    const isSaved = confirmDialog("Name the screen", [question, input], "Save");
    input.select();
    if (await isSaved) this.#save(id, ({ mode }) => ({ mode, name: input.value.trim() || null }));
  }

  /** It moves on before the answer is saved, so that a quick next key meets the next screen. */
  #advanceFrom(/** @type {string} */ id) {
    const shown = this.#shown();
    const index = shown.findIndex((screen) => screen.id === id);
    const others = [...shown.slice(index + 1), ...shown.slice(0, index)];
    const next = others.find((screen) => isOpen(screen) && !this.#saving.has(screen.id));
    this.#select(next?.id ?? id);
  }

  /**
   * @param {string} id
   * @param {(label: ScreenLabel) => ScreenLabel} change It sees the label as earlier edits left it.
   */
  #save(id, change) {
    const reload = () => this.questions.reload();
    this.#saving.add(id);
    enqueue(async () => {
      const screen = this.#all().find((screen) => screen.id === id);
      if (!screen) throw new Error("Nothing was saved, as the screens have been grouped again.");
      const { mode, name } = change(screen);
      if (!isOpen(screen) && mode === screen.mode && name === screen.name) return;
      const { episode_id, revision, step } = screen;
      /** @type {Operation} */
      const operation = { kind: "answer", screen: id, mode, name };
      const request = { in: this.folder, id: episode_id, revision, operation };
      await perform(request, { span: [step, step + 1], screen: id }, reload);
      await reload();
      toast(`Saved: ${format.change({ mode, screen: { name } })}`);
    }).then(() => this.#saving.delete(id));
  }

  #draw() {
    const all = this.#all();
    const asked = all.filter((screen) => screen.is_asked);
    if (!all.some(({ id }) => id === this.#current))
      this.#current = (asked.find(isOpen) ?? asked[0])?.id;
    const cards = this.questions.data.games.map((game) => this.#gameCard(game));
    fill(this.element, cards);

    const open = asked.filter(isOpen).length;
    const isWaiting = all.some(({ state }) => state !== "unanswered" && state !== "applied");
    if (open > 0) {
      const answered = asked.length - open;
      this.bar.setProgress(
        false,
        `${answered} of ${format.plural(asked.length, "screen")} answered`,
      );
    } else {
      const next = isWaiting
        ? " Go on to the spans, or apply your answers to the tables now."
        : " The tables have your answers. Go on to the spans.";
      this.bar.setProgress(true, h("strong", {}, "The screens are finished."), next);
    }
  }

  /** @param {Game} game */
  #gameCard(game) {
    const shown = this.#shownOf(game);
    const hidden = game.screens.length - shown.length;
    const label = `Show ${format.plural(hidden, "more screen")}`;
    const more = keyButton("m", label, () => this.#expand(game.screens[0].id), "quiet");
    const rows = shown.map((screen) => this.#row(screen));
    return card(
      game.name,
      format.plural(game.screens.length, "screen"),
      h("div", { class: "screens" }, rows),
      hidden > 0 && more,
    );
  }

  /** @param {ScreenRow} screen */
  #row(screen) {
    const { id, name, mode, table_mode, confidence, share, state, episode_id, step } = screen;
    const key = [episode_id, screen.footage, step].join(" ");
    const href = pageUrl("episode", { in: this.folder, id: episode_id, step });
    const picture =
      this.#pictures.get(key) ??
      h("a", { href, "aria-label": "Watch this screen" }, framePicture(this.folder, screen, step));
    this.#pictures.set(key, picture);
    const origin = {
      unanswered: `our guess, ${Math.round(100 * confidence)}% sure`,
      confirmed: "your answer",
      flipped: `was ${format.change({ mode: table_mode })}`,
      applied: "your answer",
      removed: "until Apply",
    }[state];
    /** @param {Event} event */
    const onclick = ({ target }) =>
      target instanceof Element && !target.closest("a, button") && this.#select(id);
    return h(
      "article",
      { "aria-label": `Screen ${id}`, "aria-current": id === this.#current && "true", onclick },
      picture,
      h(
        "p",
        { class: "title" },
        h("b", { class: !name && "id", title: name ?? id }, name ?? id),
        h("span", {}, `${format.percent(share)} of the play`),
      ),
      h("p", {}, modeChip(mode), h("span", {}, origin)),
      h("p", {}, stateChips(state)),
      h(
        "div",
        { class: "tools" },
        keyButton("↵", "Confirm", () => this.#confirm(id)),
        keyButton("f", "Flip", () => this.#flip(id)),
        keyButton("n", "Name", () => this.#name(id)),
      ),
    );
  }
}
