// The page's frame, and the view that its address names.

import { get, link, poll } from "./api.js";
import { changes } from "./changes.js";
import { corpus } from "./corpus.js";
import { fill, h } from "./dom.js";
import { dream } from "./dream.js";
import { EDITED } from "./editor.js";
import { episode } from "./episode.js";
import { episodes } from "./episodes.js";
import { home, linkTo } from "./home.js";
import { correctionNotices } from "./notices.js";
import { failure, messageOf } from "./parts.js";
import {
  dismissError,
  dispatch,
  ignoreSecondClick,
  listen,
  showShortcuts,
  toast,
} from "./prompts.js";
import { recording } from "./recording.js";
import { review } from "./review.js";
import { runs } from "./runs.js";

/** @type {Map<string, View>} */
const VIEWS = new Map(
  Object.entries({ home, corpus, episodes, episode, review, changes, recording, runs, dream }),
);
const CORPUS_TABS = [
  ["corpus", "Overview"],
  ["episodes", "Episodes"],
  ["review", "Review"],
  ["changes", "Apply"],
];

const NOTICES_MS = 3000;

const [header, notices, main] = document.querySelectorAll("header, #notices, main");
let current = new AbortController();

async function show() {
  current.abort();
  dismissError();
  const { signal } = (current = new AbortController());
  const [name, search] = location.hash.slice(1).split(/\?(.*)/);
  const query = new URLSearchParams(search);
  listen(signal, [[["?"], "Show these keys", showShortcuts]]);
  main.setAttribute("aria-busy", "true");
  const shown = await render(name || "home", query, signal).catch((error) =>
    failure("This cannot be shown", error),
  );
  if (signal.aborted) return;
  fill(main, shown);
  main.removeAttribute("aria-busy");
  scrollTo(0, 0);
}

/**
 * @param {string} name
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
async function render(name, query, signal) {
  /** @type {Place[]} */
  const places = await get("places", {}, signal);
  if (name === "home" && places.length === 1) return location.replace(linkTo(places[0])) ?? null;
  const place = places.find((place) => place.name === query.get("in"));
  document.title = [place?.name, "playtrace studio"].filter(Boolean).join(" · ");
  fill(header, frame(name === "episode" ? "episodes" : name, place));
  fill(notices);
  if (place?.kind === "corpus") watchCorrections(place.name, name, signal);
  const view = VIEWS.get(name);
  if (!view) throw new Error("The studio has no such view. Check the address.");
  return view(query, signal, places);
}

/**
 * Says on every page of a corpus whether edits wait, whichever tab or program made them.
 * @param {string} place
 * @param {string} view
 * @param {AbortSignal} signal
 */
function watchCorrections(place, view, signal) {
  const refresh = async () => {
    /** @type {Status | null} The view itself reports a corpus that cannot be read. */
    const status = await get("status", { in: place }, signal).catch(() => null);
    if (!status || signal.aborted) return true;
    // The Apply page says in its heading what waits.
    const shown = view === "changes" ? { ...status, pending: 0 } : status;
    fill(notices, correctionNotices(shown, link("changes", { in: place })));
    return true;
  };
  addEventListener(EDITED, refresh, { signal });
  refresh();
  poll(NOTICES_MS, signal, refresh);
}

/**
 * @param {string} view
 * @param {Place} [place]
 */
function frame(view, place) {
  const tabs = (place?.kind === "corpus" ? CORPUS_TABS : []).map(([name, label]) =>
    h(
      "a",
      { href: link(name, { in: place?.name }), "aria-current": name === view && "page" },
      label,
    ),
  );
  return [
    h("a", { class: "brand", href: "#" }, h("img", { src: "icon.svg", alt: "" }), "playtrace"),
    place && h("a", { class: "place", href: linkTo(place) }, place.name),
    h("nav", {}, tabs),
    h("button", { class: "quiet", onclick: showShortcuts }, "Keys", h("kbd", {}, "?")),
  ];
}

addEventListener("hashchange", show);
addEventListener("keydown", dispatch);
addEventListener("click", ignoreSecondClick, { capture: true });
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason?.name !== "AbortError") toast(messageOf(event.reason), true);
});
show();
