// The toolbar that erases the player's selection from a recording.

import { busyDialog, confirmDialog, toast } from "../../components/dialogs.js";
import { addShortcuts, keyButton } from "../../components/shortcuts.js";
import { pageUrl, post } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";

/** @import { Player } from "../../player/player.js" */

/**
 * @param {string} folder
 * @param {Player} player
 * @param {AbortSignal} signal
 */
export function cutter(folder, player, signal) {
  const erase = async () => {
    const { selection: span, episode } = player;
    if (!span) return toast("First select what to erase: drag on the timeline, or press i and o.");
    if (player.revealSelection()) return;
    const cut = { in: folder, id: episode.episode_id, revision: episode.edits.revision, span };
    /** @type {CutExtent} */
    const { seconds, before, after } = await post("cut-extent", cut);
    const extras = [
      before >= 0.05 &&
        `${format.duration(before)} before the selection, which shows the same picture`,
      after >= 0.05 && `${format.duration(after)} after the selection, whose video depends on it`,
    ].filter(Boolean);
    const warning = [
      h(
        "p",
        {},
        "The selected frames, sound and input will be erased from the recording. This cannot be undone.",
      ),
      extras.length > 0 && h("p", {}, `The cut also erases ${extras.join(", and ")}.`),
    ];
    if (!(await confirmDialog(`Erase ${format.duration(seconds)}?`, warning, "Erase", true)))
      return;
    await busyDialog("Erasing", "Keep the studio open until this is done.", post("cut", cut));
    toast(`Erased ${format.duration(seconds)}.`);
    location.replace(pageUrl("recording", { in: folder }));
  };
  addShortcuts(signal, [[["x"], "Erase the selection from the recording", erase]]);
  const target = h("span", { class: "target" });
  player.addEventListener("change", () => {
    const { selection, episode } = player;
    const times = selection?.map((step) => format.clock(step / episode.rate, 1));
    fill(target, times?.join(" to ") ?? "drag on the timeline to select");
  });
  return h("div", { class: "tools" }, target, keyButton("x", "Erase", erase, "danger"));
}
