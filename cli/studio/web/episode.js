// One episode of a corpus or a recording. The address follows the step and the selection.

import { episodeLink, link } from "./api.js";
import { cutter } from "./cutter.js";
import { fill, h } from "./dom.js";
import { Editor, fetchEpisode } from "./editor.js";
import * as format from "./format.js";
import { heading } from "./parts.js";
import { Player } from "./player.js";
import { listen } from "./prompts.js";

/** Browsers ignore a page that changes its address many times a second. */
const ADDRESS_DELAY_MS = 120;

/**
 * @param {Player} player
 * @param {Child} tools
 */
export function playerPanel(player, tools) {
  const bar = h("div", { class: "toolbar" }, player.transport, tools);
  return h("section", { class: "card player" }, player.stage, bar, player.timeline.element);
}

/** @param {EpisodeRow} episode */
export function factsOf({ game, tester, split, task, steps, rate }) {
  const length = `${format.duration(steps / rate)} at ${rate} Hz`;
  return [game, tester, split, length, task && `“${task}”`].filter(Boolean).join(" · ");
}

/** @type {View} */
export async function episode(query, signal, places) {
  const [place, id] = [query.get("in") ?? "", query.get("id") ?? ""];
  const shown = await fetchEpisode(place, id, signal);
  const player = new Player(place, shown, signal);
  const editor = shown.split === null ? null : new Editor(place, player, signal);
  const tools = editor?.tools ?? cutter(place, player, signal);

  const [from, to] = ["from", "to"].map((name) => Number.parseInt(query.get(name) ?? ""));
  player.seek(Number(query.get("step")));
  if (from >= 0 && from <= to && to < shown.steps) {
    player.select([from, to + 1]);
    if (from <= player.step && player.step <= to) player.timeline.frame([from, to + 1]);
  }
  let timer = 0;
  const rename = () => {
    const { step, selection } = player;
    const named = { in: place, id, step, from: selection?.[0], to: selection && selection[1] - 1 };
    if (!signal.aborted) history.replaceState(null, "", link("episode", named));
  };
  player.addEventListener("change", () => {
    clearTimeout(timer);
    timer = setTimeout(rename, ADDRESS_DELAY_MS);
  });

  /** @type {[key: string, name: string, other: string | null][]} */
  const neighbours = [
    ["k", "Previous", shown.previous],
    ["j", "Next", shown.next],
  ];
  const links = neighbours.map(([key, name, other]) => {
    if (!other) return null;
    const href = episodeLink(place, other);
    listen(signal, [[[key], `${name} episode`, () => location.assign(href)]]);
    return h("a", { class: "button", href }, name, h("kbd", {}, key));
  });
  const entrances = places
    .filter(({ is_world }) => is_world && editor && shown.has_video)
    .map(({ name }) => {
      const onclick = () =>
        location.assign(link("dream", { in: name, corpus: place, id, step: player.step }));
      return h("button", { onclick }, `Go on in ${name}`);
    });
  const facts = h("span");
  const showFacts = () => fill(facts, factsOf({ ...shown, task: shown.edits.task }));
  player.addEventListener("change", showFacts);
  showFacts();
  return [heading(id, facts, entrances, links), playerPanel(player, tools), editor?.list];
}
