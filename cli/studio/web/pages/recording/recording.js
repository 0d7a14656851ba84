// A recording's page, which its tester looks through before handing the recording in.

import { busyDialog, confirmDialog, toast } from "../../components/dialogs.js";
import { card, emptyState, heading, tiles, warnings } from "../../components/layout.js";
import { addShortcuts, keyButton } from "../../components/shortcuts.js";
import { thumbnail } from "../../components/thumbnail.js";
import { get, post } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";

/** @type {Page} */
export async function recordingPage(query, signal) {
  const folder = query.get("in") ?? "";
  /** @type {Recording} */
  const recording = await get("recording", { in: folder }, signal);
  const { summary, episodes, faults } = recording;
  const began = new Date(summary.start_unix_ns / 1e6).toLocaleString();
  const facts = [summary.game, summary.tester, began, summary.task && `“${summary.task}”`];
  const thumbnails = episodes.map((episode) => {
    const length = format.duration(episode.steps / episode.rate);
    return thumbnail(folder, episode, Math.floor(episode.steps / 2), undefined, length);
  });
  const unfinished = "This recording was cut off, or is still being made.";
  return [
    heading(folder, facts.filter(Boolean).join(" · ")),
    warnings(summary.finished ? faults : [unfinished, ...faults]),
    tiles([
      ["Recorded", format.duration(summary.recorded_seconds)],
      ["Key presses", format.count(summary.key_presses)],
      ["Clicks", format.count(summary.button_presses)],
      ["Marks", format.count(summary.marks)],
      ["Erased parts", format.count(summary.discards)],
      ["Video", `${format.significant(summary.video_bytes / 1e6)} MB`],
      [
        "Sound",
        summary.audio_bytes ? `${format.significant(summary.audio_bytes / 1e6)} MB` : "None",
      ],
    ]),
    recording.typed.length > 0 && typedCard(folder, recording, signal),
    thumbnails.length > 0
      ? card(
          "Episodes",
          "open one to watch it, or to erase a part",
          h("div", { class: "gallery" }, thumbnails),
        )
      : emptyState("Nothing to show", "The game never had focus, or all of it was erased."),
  ];
}

/**
 * @param {string} folder
 * @param {Recording} recording
 * @param {AbortSignal} signal
 */
function typedCard(folder, { typed, keeps_typed: isKept, revision }, signal) {
  const spans = format.plural(typed.length, "span");
  const erase = async () => {
    const warning =
      "Their frames, sound and input will be erased, with a moment before and after each. This cannot be undone.";
    if (!(await confirmDialog(`Erase ${spans} of typed text?`, h("p", {}, warning), "Erase", true)))
      return;
    const erasing = post("erase-typed", { in: folder, revision });
    await busyDialog("Erasing", "Keep the studio open until this is done.", erasing);
    dispatchEvent(new HashChangeEvent("hashchange"));
    toast(`Erased ${spans}.`);
  };
  const keep = async () => {
    await post("keep-typed", { in: folder, revision });
    dispatchEvent(new HashChangeEvent("hashchange"));
    toast(`Kept ${spans}.`);
  };
  addShortcuts(signal, [
    [["x"], "Erase all typed text from the recording", erase],
    [["k"], "Keep the typed text, and let the tray app upload the recording", keep],
  ]);
  const decision = isKept
    ? h("span", { class: "chip good" }, "You have chosen to keep this text")
    : [
        keyButton("k", "Keep it: none is private", keep),
        h(
          "span",
          { class: "remark" },
          "The tray app does not upload this recording until you choose.",
        ),
      ];
  const thumbnails = typed.map((episode) => {
    const { span, rate } = episode;
    const when = span.map((step) => format.clock(step / rate, 1)).join(" to ");
    return thumbnail(folder, episode, Math.floor((span[0] + span[1]) / 2), span, when);
  });
  return card(
    "Typed text",
    "these spans look like typing; they never enter a corpus, but the recording still has them",
    h("div", { class: "gallery" }, thumbnails),
    h("div", { class: "tools" }, keyButton("x", "Erase all", erase, "danger"), decision),
  );
}
