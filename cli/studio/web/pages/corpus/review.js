// The Review page. It asks about each game's screens, and then about the spans that may be wrong.

import { heading } from "../../components/layout.js";
import { pageUrl } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { LiveData } from "./live-data.js";
import { screensReview } from "./review-screens.js";
import { spansReview } from "./review-spans.js";

/** @type {Page} */
export async function reviewPage(query, signal) {
  const folder = query.get("in") ?? "";
  /** @type {LiveData<Questions>} */
  const questions = new LiveData("screens", folder, signal);
  const hasScreens = (await questions.reload()).games.length > 0;
  const part = hasScreens && query.get("part") !== "spans" ? "screens" : "spans";
  const links = [
    ["screens", "1. Screens"],
    ["spans", "2. Spans"],
  ].map(([name, label]) => {
    const href = pageUrl("review", { in: folder, part: name });
    return h("a", { class: "button", href, "aria-current": name === part && "step" }, label);
  });

  const progress = h("p", { role: "status" });
  const tools = h("div", { class: "tools" });
  const bar = h("div", { class: "review-bar" }, progress, tools);
  /** @type {ReviewBar} */
  const controls = {
    setTools: (buttons) => fill(tools, buttons),
    setProgress: (isFinished, ...text) => {
      bar.classList.toggle("finished", isFinished);
      fill(progress, text);
    },
  };
  const [subtitle, body] =
    part === "screens"
      ? [
          "A screen is GUI if a menu, dialog, inventory or pause screen has the player's attention. One answer settles it in every recording.",
          screensReview(folder, questions, controls, signal),
        ]
      : [
          "These spans are the most likely to have the wrong mode.",
          await spansReview(folder, controls, signal),
        ];
  return [heading("Review", subtitle, hasScreens && links), bar, body];
}
