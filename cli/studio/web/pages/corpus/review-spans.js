// The second part of Review: a list of the spans that may be wrong, beside a player and an editor.

import { emptyState, errorState, modeChip, stateChips, warnings } from "../../components/layout.js";
import { addShortcuts, keyButton } from "../../components/shortcuts.js";
import { episodeUrl, poll } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { Player } from "../../player/player.js";
import { isSettled } from "../../player/spans.js";
import { Editor, fetchEpisode } from "./editor.js";
import { editsSaved, enqueue, undoAndApplyButtons } from "./edits.js";
import { LiveData } from "./live-data.js";

/** @import { UndoEntry } from "./edits.js" */

const READING_POLL_MS = 300;

/**
 * @param {string} folder
 * @param {ReviewBar} bar
 * @param {AbortSignal} signal
 */
export async function spansReview(folder, bar, signal) {
  /** @type {LiveData<Queue>} */
  const queue = new LiveData("queue", folder, signal);
  // A screen that has just been answered takes its spans out of the queue.
  await editsSaved();
  await queue.reload();
  return new SpansReview(folder, queue, bar, signal).element;
}

/** @param {UncertainSpan} row */
function keyOf({ episode_id, span, mode }) {
  return [episode_id, ...span, mode].join(" ");
}

/** @param {Queue} queue */
function isReading({ read, recordings }) {
  return read < recordings;
}

class SpansReview {
  element = h("div");
  #faults = h("div");
  #list = h("div", { class: "card queue" });
  #pane = h("div");
  #layout = h("div", { class: "review" }, this.#list, this.#pane);
  /** @type {string | undefined} The key of the span in the pane. */
  #current;
  /** @type {Editor | null} This is null while the pane is loading. */
  #editor = null;
  #paneLifetime = new AbortController();
  #isPolling = false;

  /**
   * @param {string} folder
   * @param {LiveData<Queue>} queue
   * @param {ReviewBar} bar
   * @param {AbortSignal} signal
   */
  constructor(folder, queue, bar, signal) {
    this.folder = folder;
    this.queue = queue;
    this.bar = bar;
    this.signal = signal;
    addShortcuts(signal, [
      [["j"], "Next span", () => this.#open(this.#spans[this.#index + 1])],
      [["k"], "Previous span", () => this.#open(this.#spans[this.#index - 1])],
    ]);
    // These keys belong to the page, so that they also work while the pane is loading.
    const reload = () => Promise.all([queue.reload(), this.#editor?.reload()]);
    bar.setTools(undoAndApplyButtons(folder, signal, reload, (undone) => this.#show(undone)));
    queue.follow((data) => this.#draw(data));
  }

  get #spans() {
    return this.queue.data.spans;
  }

  get #index() {
    return this.#spans.findIndex((row) => keyOf(row) === this.#current);
  }

  /** @param {Queue} queue */
  #draw(queue) {
    const { spans, count, unanswered, faults } = queue;
    fill(this.#faults, warnings(faults));
    if (isReading(queue)) {
      const progress = h("progress", { max: queue.recordings, value: queue.read });
      this.#replaceLayout(emptyState("Reading the step tables", progress));
      this.bar.setProgress(false);
      return this.#pollWhileReading();
    }
    if (unanswered > 0) {
      this.bar.setProgress(
        false,
        `${count - unanswered} of ${format.plural(count, "span")} answered`,
      );
    } else if (faults.length > 0) {
      this.bar.setProgress(false, "No span is left in the tables that could be read.");
    } else {
      const next = count > 0 && " Apply your answers to write them to the tables.";
      this.bar.setProgress(true, h("strong", {}, "The spans are finished."), next);
    }
    if (count === 0) {
      const advice =
        "Every label is certain, answered or excluded. You can still correct any episode.";
      return this.#replaceLayout(emptyState("Nothing to review", advice));
    }
    if (!this.element.contains(this.#layout)) fill(this.element, this.#faults, this.#layout);
    if (this.#index < 0) return this.#open(this.#nextUnanswered() ?? spans[0]);
    this.#drawList();
    // Another tab may have edited the episode. A failure here only leaves the older edits on screen.
    enqueue(async () => this.#editor?.reload().catch(() => null));
  }

  /** @param {Child} content */
  #replaceLayout(content) {
    this.#closePane();
    this.#current = undefined;
    fill(this.element, this.#faults, content);
  }

  async #pollWhileReading() {
    if (this.#isPolling) return;
    this.#isPolling = true;
    await poll(READING_POLL_MS, this.signal, async () => isReading(await this.queue.reload()));
    this.#isPolling = false;
  }

  #drawList() {
    const { count } = this.queue.data;
    const rows = this.#spans.map((row) => {
      const { mode, expected_errors, span, rate, episode_id, state } = row;
      const steps = span[1] - span[0];
      const attributes = {
        class: state !== "unanswered" && "settled",
        "aria-current": keyOf(row) === this.#current && "true",
        onclick: () => this.#open(row),
      };
      return h(
        "button",
        attributes,
        modeChip(mode),
        h("b", {}, `${Math.round(100 * (1 - expected_errors / steps))}% sure`),
        h(
          "span",
          { class: "id" },
          `${format.duration(steps / rate)} · ${format.shortId(episode_id)}`,
        ),
        h("span", { class: "state" }, stateChips(state)),
      );
    });
    const rest = count - rows.length;
    const more = `${format.plural(rest, "more span")} will follow as you answer these`;
    fill(this.#list, rows, rest > 0 && h("p", { class: "foot" }, more));
  }

  /** The first unanswered span after the current one, or else before it. */
  #nextUnanswered() {
    const index = this.#index;
    const others = [...this.#spans.slice(index + 1), ...this.#spans.slice(0, Math.max(index, 0))];
    return others.find(({ state }) => state === "unanswered");
  }

  /** @param {UndoEntry} undone */
  #show({ id, span, screen }) {
    const row = this.#spans.find(
      (row) => row.episode_id === id && row.span[0] < span[1] && span[0] < row.span[1],
    );
    if (screen || !row) return false;
    this.#open(row);
    return true;
  }

  #closePane() {
    this.#paneLifetime.abort();
    this.#paneLifetime = new AbortController();
    this.#editor = null;
  }

  /** @param {UncertainSpan | undefined} row */
  async #open(row) {
    if (!row) return;
    this.#closePane();
    const signal = AbortSignal.any([this.signal, this.#paneLifetime.signal]);
    this.#current = keyOf(row);
    this.#drawList();
    this.#list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
    // The old editor stays on screen until the new one is ready, and must not take a click.
    this.#pane.inert = true;
    const content = await fetchEpisode(this.folder, row.episode_id, signal)
      .then((episode) => (signal.aborted ? null : this.#spanEditor(episode, row.span, signal)))
      .catch((error) => errorState("This episode cannot be shown", error));
    if (signal.aborted) return;
    fill(this.#pane, content);
    this.#pane.inert = false;
  }

  /**
   * @param {Episode} episode
   * @param {Span} span
   * @param {AbortSignal} signal
   */
  #spanEditor(episode, span, signal) {
    const player = new Player(this.folder, episode, signal);
    const editor = (this.#editor = new Editor(this.folder, player, signal));
    player.seek((span[0] + span[1]) / 2);
    player.select(span);
    player.timeline.zoomTo(span);
    addShortcuts(signal, [
      [["Enter"], "Confirm the label", (event) => event.repeat || editor.confirm()],
    ]);
    editor.tools.firstChild?.after(keyButton("↵", "Confirm", () => editor.confirm()));
    editor.addEventListener("saved", () => {
      if (!signal.aborted && isSettled(episode, span)) this.#open(this.#nextUnanswered());
      this.queue.reload();
    });
    const id = episode.episode_id;
    const facts = h(
      "p",
      { class: "remark" },
      h("a", { class: "id", href: episodeUrl(this.folder, id, span) }, id),
      " · ",
      format.episodeFacts({ ...episode, task: episode.edits.task }),
    );
    return [facts, player.panel(editor.tools), editor.list];
  }
}
