// A recording, for its tester to look through before handing it in.

import { get } from "./api.js";
import { h } from "./dom.js";
import { thumbnail } from "./episodes.js";
import * as format from "./format.js";
import { card, empty, heading, tiles, warnings } from "./parts.js";

/** @type {View} */
export async function recording(query, signal) {
  const place = query.get("in") ?? "";
  /** @type {Recording} */
  const { summary, episodes, faults } = await get("recording", { in: place }, signal);
  const began = new Date(summary.start_unix_ns / 1e6).toLocaleString();
  const facts = [summary.game, summary.tester, began, summary.task && `“${summary.task}”`];
  const pictures = episodes.map((episode) => {
    const length = format.duration(episode.steps / episode.rate);
    return thumbnail(place, episode, Math.floor(episode.steps / 2), undefined, length);
  });
  const unfinished = "This recording was cut off, or is still being made.";
  return [
    heading(place, facts.filter(Boolean).join(" · ")),
    warnings(summary.finished ? faults : [unfinished, ...faults]),
    tiles([
      ["Recorded", format.duration(summary.recorded_seconds)],
      ["Key presses", format.count(summary.key_presses)],
      ["Clicks", format.count(summary.button_presses)],
      ["Marks", format.count(summary.marks)],
      ["Erased parts", format.count(summary.discards)],
      ["Video", `${format.figure(summary.video_bytes / 1e6)} MB`],
    ]),
    pictures.length > 0
      ? card(
          "Episodes",
          "open one to watch it, or to erase a part",
          h("div", { class: "gallery" }, pictures),
        )
      : empty("Nothing to show", "The game never had focus, or all of it was erased."),
  ];
}
