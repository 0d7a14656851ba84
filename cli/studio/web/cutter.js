// Erasing part of a recording.

import { link, post } from "./api.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { ask, busy, keyButton, listen, toast } from "./prompts.js";

/** @import { Player } from "./player.js" */

/**
 * @param {string} place
 * @param {Player} player
 * @param {AbortSignal} signal
 */
export function cutter(place, player, signal) {
  const erase = async () => {
    const { selection: span, episode } = player;
    if (!span) return toast("First select what should go: drag on the timeline, or press i and o.");
    if (player.revealSelection()) return;
    const cut = { in: place, id: episode.episode_id, revision: episode.edits.revision, span };
    /** @type {Reach} */
    const { seconds, before, after } = await post("reach", cut);
    const wider = [
      before >= 0.05 && `${format.duration(before)} before it, which shows the same picture`,
      after >= 0.05 && `${format.duration(after)} after it, whose video depends on it`,
    ].filter(Boolean);
    const warning = [
      h("p", {}, "The pictures and all input in the selection leave the recording for good."),
      wider.length > 0 && h("p", {}, `So does ${wider.join(", and ")}.`),
    ];
    if (!(await ask(`Erase ${format.duration(seconds)}?`, warning, "Erase", true))) return;
    await busy("Erasing", "Keep the studio open until this is done.", post("cut", cut));
    toast(`Erased ${format.duration(seconds)}.`);
    location.replace(link("recording", { in: place }));
  };
  listen(signal, [[["x"], "Erase the selection from the recording", erase]]);
  const target = h("span", { class: "target" });
  player.addEventListener("change", () => {
    const { selection, episode } = player;
    const times = selection?.map((step) => format.clock(step / episode.rate, 1));
    fill(target, times?.join(" to ") ?? "drag on the timeline to select");
  });
  return h("div", { class: "tools" }, target, keyButton("x", "Erase", erase, "danger"));
}
