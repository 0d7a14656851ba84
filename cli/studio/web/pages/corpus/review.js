// The Review page, which goes through the spans whose labels are least certain.

import { emptyState, errorState, heading, modeChip, warnings } from "../../components/layout.js";
import { addShortcuts, keyButton } from "../../components/shortcuts.js";
import { episodeUrl, get, poll } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { Player } from "../../player/player.js";
import { isSettled } from "../../player/spans.js";
import { Editor, fetchEpisode } from "./editor.js";

/** @type {Page} */
export async function reviewPage(query, signal) {
  const folder = query.get("in") ?? "";
  const container = h("div");
  const refresh = async () => {
    /** @type {Queue} */
    const queue = await get("queue", { in: folder }, signal);
    const isReading = queue.read < queue.recordings;
    const progress = h("progress", { max: queue.recordings, value: queue.read });
    fill(
      container,
      isReading
        ? emptyState("Reading the step tables", progress)
        : queueView(folder, queue, signal),
    );
    return isReading;
  };
  if (await refresh()) poll(300, signal, refresh);
  return container;
}

/**
 * @param {string} folder
 * @param {Queue} queue
 * @param {AbortSignal} signal
 */
function queueView(folder, { spans, count, faults }, signal) {
  if (count === 0) {
    const advice =
      "Every label is certain, corrected or excluded. You can still correct any episode.";
    return [heading("Review", ""), warnings(faults), emptyState("Nothing to review", advice)];
  }
  const pane = h("div");
  const facts = h("p", { class: "remark" });
  let current = 0;
  let paneLifetime = new AbortController();
  const items = spans.map(({ mode, confidence, span, rate, episode_id }, index) => {
    const length = format.duration((span[1] - span[0]) / rate);
    const onclick = () => {
      items[index].blur();
      return open(index);
    };
    const name = h("span", { class: "id" }, `${length} · ${format.shortId(episode_id)}`);
    return h("button", { onclick }, modeChip(mode), h("b", {}, confidence.toFixed(2)), name);
  });

  /** @param {number} index */
  const open = async (index) => {
    if (!(index in spans)) return;
    paneLifetime.abort();
    paneLifetime = new AbortController();
    const paneSignal = AbortSignal.any([signal, paneLifetime.signal]);
    items[current].removeAttribute("aria-current");
    items[(current = index)].setAttribute("aria-current", "true");
    items[current].scrollIntoView({ block: "nearest" });
    const { episode_id: id, span } = spans[index];
    try {
      const episode = await fetchEpisode(folder, id, paneSignal);
      fill(
        facts,
        h("a", { class: "id", href: episodeUrl(folder, id, span) }, id),
        " · ",
        format.episodeFacts({ ...episode, task: episode.edits.task }),
      );
      fill(pane, spanEditor(episode, index, paneSignal));
    } catch (error) {
      if (!paneSignal.aborted) fill(pane, errorState("This episode cannot be shown", error));
    }
  };

  /**
   * @param {Episode} episode
   * @param {number} index
   * @param {AbortSignal} paneSignal
   */
  const spanEditor = (episode, index, paneSignal) => {
    const { span } = spans[index];
    const player = new Player(folder, episode, paneSignal);
    const editor = new Editor(folder, player, paneSignal);
    player.seek((span[0] + span[1]) / 2);
    player.select(span);
    player.timeline.zoomTo(span);
    addShortcuts(paneSignal, [
      [["Enter"], "Confirm the label", (event) => event.repeat || editor.confirm()],
    ]);
    editor.tools.firstChild?.after(keyButton("↵", "Confirm", () => editor.confirm()));
    editor.addEventListener("saved", () => {
      if (!isSettled(episode, span)) return;
      items[index].classList.add("settled");
      if (index === current) open(index + 1);
    });
    editor.addEventListener("undone", (event) => {
      const { id, span: edited } = /** @type {CustomEvent} */ (event).detail;
      const undone = spans.findIndex(
        (item) => item.episode_id === id && item.span[0] < edited[1] && edited[0] < item.span[1],
      );
      if (undone < 0) return;
      event.preventDefault();
      items[undone].classList.remove("settled");
      open(undone);
    });
    return [player.panel(editor.tools), editor.list];
  };

  addShortcuts(signal, [
    [["j"], "Next span", () => open(current + 1)],
    [["k"], "Previous span", () => open(current - 1)],
  ]);
  open(0);
  const part = count > spans.length ? `The first ${spans.length} of ` : "";
  const subtitle = `${part}${format.plural(count, "span")}, the least certain first`;
  const list = h("div", { class: "card queue" }, items);
  return [
    heading("Review", subtitle, facts),
    warnings(faults),
    h("div", { class: "review" }, list, pane),
  ];
}
