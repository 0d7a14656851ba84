// A recording, for its tester to look through before handing it in.

import { get, post } from "./api.js";
import { h } from "./dom.js";
import { thumbnail } from "./episodes.js";
import * as format from "./format.js";
import { card, empty, heading, tiles, warnings } from "./parts.js";
import { ask, busy, keyButton, listen, toast } from "./prompts.js";

/** @type {View} */
export async function recording(query, signal) {
  const place = query.get("in") ?? "";
  /** @type {Recording} */
  const shown = await get("recording", { in: place }, signal);
  const { summary, episodes, faults } = shown;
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
    shown.typed.length > 0 && typedCard(place, shown, signal),
    pictures.length > 0
      ? card(
          "Episodes",
          "open one to watch it, or to erase a part",
          h("div", { class: "gallery" }, pictures),
        )
      : empty("Nothing to show", "The game never had focus, or all of it was erased."),
  ];
}

/**
 * @param {string} place
 * @param {Recording} recording
 * @param {AbortSignal} signal
 */
function typedCard(place, { typed, revision }, signal) {
  const spans = format.counted(typed.length, "span");
  const erase = async () => {
    const warning =
      "Their pictures and input leave the recording for good, with a moment around each.";
    if (!(await ask(`Erase ${spans} of typed text?`, h("p", {}, warning), "Erase", true))) return;
    const erasing = post("erase-typed", { in: place, revision });
    await busy("Erasing", "Keep the studio open until this is done.", erasing);
    dispatchEvent(new HashChangeEvent("hashchange"));
    toast(`Erased ${spans}.`);
  };
  listen(signal, [[["x"], "Erase all typed text from the recording", erase]]);
  const pictures = typed.map((episode) => {
    const { span, rate } = episode;
    const when = span.map((step) => format.clock(step / rate, 1)).join(" to ");
    return thumbnail(place, episode, Math.floor((span[0] + span[1]) / 2), span, when);
  });
  return card(
    "Typed text",
    "this looks like typing: no corpus will have it, but the recording does",
    h("div", { class: "gallery" }, pictures),
    h("div", { class: "tools" }, keyButton("x", "Erase all", erase, "danger")),
  );
}
