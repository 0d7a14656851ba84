// The page of one episode of a corpus or a recording. Its URL follows the step and the selection.

import { heading } from "../components/layout.js";
import { addShortcuts } from "../components/shortcuts.js";
import { episodeUrl, isSubset, pageUrl } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { Player } from "../player/player.js";
import { Editor, fetchEpisode } from "./corpus/editor.js";
import { keyActions, undoAndApplyButtons } from "./corpus/edits.js";
import { cutter } from "./recording/cutter.js";

/** Browsers ignore a page that changes its address many times a second. */
const ADDRESS_DELAY_MS = 120;

/** @type {Page} */
export async function episodePage(query, signal, folders) {
  const folder = query.get("in") ?? "";
  const id = query.get("id") ?? "";
  let ownHash = location.hash;
  const episode = await fetchEpisode(folder, id, signal);
  const player = new Player(folder, episode, signal);
  const isInCorpus = episode.split !== null;
  const canEdit = isInCorpus && !isSubset(query, folders);
  const editor = canEdit ? new Editor(folder, player, signal) : null;
  const tools = isInCorpus ? editor?.tools : cutter(folder, player, signal);
  if (editor) {
    const isShown = (/** @type {{id: string}} */ undone) => undone.id === id;
    editor.tools.append(...undoAndApplyButtons(folder, signal, () => editor.reload(), isShown));
  }

  const [from, to] = ["from", "to"].map((name) => Number.parseInt(query.get(name) ?? ""));
  player.seek(Number(query.get("step")));
  if (from >= 0 && from <= to && to < episode.steps) {
    player.select([from, to + 1]);
    if (from <= player.step && player.step <= to) player.timeline.zoomTo([from, to + 1]);
  }
  let timer = 0;
  const updateUrl = () => {
    const { step, selection } = player;
    const params = {
      in: folder,
      id,
      step,
      from: selection?.[0],
      to: selection && selection[1] - 1,
    };
    // The address changes a moment before the signal aborts. Writing it then would cancel the move.
    if (signal.aborted || location.hash !== ownHash) return;
    history.replaceState(null, "", pageUrl("episode", params));
    ownHash = location.hash;
  };
  player.addEventListener("change", () => {
    clearTimeout(timer);
    timer = setTimeout(updateUrl, ADDRESS_DELAY_MS);
  });

  /** @type {[key: string, name: string, other: string | null][]} */
  const neighbours = [
    ["k", "Previous", episode.previous],
    ["j", "Next", episode.next],
  ];
  const links = neighbours.map(([key, name, other]) => {
    if (!other) return null;
    const href = episodeUrl(folder, other);
    addShortcuts(signal, [[[key], `${name} episode`, () => location.assign(href)]]);
    return h("a", { class: "button", href }, name, h("kbd", {}, key));
  });
  const dreamLinks = folders
    .filter(({ is_world }) => is_world && isInCorpus && episode.has_video)
    .map(({ name }) => {
      const onclick = () =>
        location.assign(pageUrl("dream", { in: name, corpus: folder, id, step: player.step }));
      return h("button", { onclick }, `Continue in ${name}`);
    });
  const findSimilar = () =>
    location.assign(pageUrl("search", { in: folder, like: id, step: player.step }));
  const searchButton =
    isInCorpus &&
    episode.has_video &&
    keyActions(signal, [["l", "More like this", "Search for more like this step", findSimilar]]);
  const facts = h("span");
  const showFacts = () =>
    fill(facts, format.episodeFacts({ ...episode, task: episode.edits.task }));
  player.addEventListener("change", showFacts);
  showFacts();
  return [heading(id, facts, searchButton, dreamLinks, links), player.panel(tools), editor?.list];
}
