// The least certain spans, one after another.

import { episodeLink, get, poll } from "./api.js";
import { fill, h } from "./dom.js";
import { Editor, fetchEpisode } from "./editor.js";
import { factsOf, playerPanel } from "./episode.js";
import * as format from "./format.js";
import { empty, failure, heading, modeChip, warnings } from "./parts.js";
import { Player } from "./player.js";
import { keyButton, listen } from "./prompts.js";
import { isSettled } from "./spans.js";

/** @type {View} */
export async function review(query, signal) {
  const [place, holder] = [query.get("in") ?? "", h("div")];
  const refresh = async () => {
    /** @type {Queue} */
    const queue = await get("queue", { in: place }, signal);
    const isReading = queue.read < queue.recordings;
    const progress = h("progress", { max: queue.recordings, value: queue.read });
    fill(
      holder,
      isReading ? empty("Reading the step tables", progress) : page(place, queue, signal),
    );
    return isReading;
  };
  if (await refresh()) poll(300, signal, refresh);
  return holder;
}

/**
 * @param {string} place
 * @param {Queue} queue
 * @param {AbortSignal} signal
 */
function page(place, { doubts, count, faults }, signal) {
  if (count === 0) {
    const advice =
      "Every label is certain, corrected or excluded. You can still correct any episode.";
    return [heading("Review", ""), warnings(faults), empty("Nothing to review", advice)];
  }
  const [pane, facts] = [h("div"), h("p", { class: "remark" })];
  let [at, leave] = [0, new AbortController()];
  const items = doubts.map(({ mode, confidence, span, rate, episode_id }, index) => {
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
    if (!(index in doubts)) return;
    leave.abort();
    leave = new AbortController();
    const shown = AbortSignal.any([signal, leave.signal]);
    items[at].removeAttribute("aria-current");
    items[(at = index)].setAttribute("aria-current", "true");
    items[at].scrollIntoView({ block: "nearest" });
    const { episode_id: id, span } = doubts[index];
    try {
      const episode = await fetchEpisode(place, id, shown);
      fill(
        facts,
        h("a", { class: "id", href: episodeLink(place, id, span) }, id),
        " · ",
        factsOf({ ...episode, task: episode.edits.task }),
      );
      fill(pane, judge(episode, index, shown));
    } catch (error) {
      if (!shown.aborted) fill(pane, failure("This episode cannot be shown", error));
    }
  };

  /**
   * @param {Episode} episode
   * @param {number} index
   * @param {AbortSignal} shown
   */
  const judge = (episode, index, shown) => {
    const { span } = doubts[index];
    const player = new Player(place, episode, shown);
    const editor = new Editor(place, player, shown);
    player.seek((span[0] + span[1]) / 2);
    player.select(span);
    player.timeline.frame(span);
    listen(shown, [[["Enter"], "The label is right", (event) => event.repeat || editor.confirm()]]);
    editor.tools.firstChild?.after(keyButton("↵", "Confirm", () => editor.confirm()));
    editor.addEventListener("saved", () => {
      if (!isSettled(episode, span)) return;
      items[index].classList.add("settled");
      if (index === at) open(index + 1);
    });
    editor.addEventListener("undone", (event) => {
      const { id, span: edited } = /** @type {CustomEvent} */ (event).detail;
      const undone = doubts.findIndex(
        (doubt) =>
          doubt.episode_id === id && doubt.span[0] < edited[1] && edited[0] < doubt.span[1],
      );
      if (undone < 0) return;
      event.preventDefault();
      items[undone].classList.remove("settled");
      open(undone);
    });
    return [playerPanel(player, editor.tools), editor.list];
  };

  listen(signal, [
    [["j"], "The next span", () => open(at + 1)],
    [["k"], "The previous span", () => open(at - 1)],
  ]);
  open(0);
  const part = count > doubts.length ? `The first ${doubts.length} of ` : "";
  const remark = `${part}${format.counted(count, "span")}, the least certain first`;
  const list = h("div", { class: "card queue" }, items);
  return [
    heading("Review", remark, facts),
    warnings(faults),
    h("div", { class: "review" }, list, pane),
  ];
}
