// The entry point: draws the header, and routes to the page that the URL's fragment names.

import { dismissError, toast } from "./components/dialogs.js";
import { errorMessage, errorState } from "./components/layout.js";
import {
  addShortcuts,
  handleShortcut,
  ignoreSecondClick,
  showShortcuts,
} from "./components/shortcuts.js";
import { get, pageUrl, poll } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { applyPage } from "./pages/corpus/apply.js";
import { EDITED } from "./pages/corpus/edits.js";
import { episodesPage } from "./pages/corpus/episodes.js";
import { VERSION_READ } from "./pages/corpus/live-data.js";
import { correctionNotices } from "./pages/corpus/notices.js";
import { overviewPage } from "./pages/corpus/overview.js";
import { reviewPage } from "./pages/corpus/review.js";
import { dreamPage } from "./pages/dream/dream.js";
import { episodePage } from "./pages/episode.js";
import { folderUrl, homePage } from "./pages/home.js";
import { recordingPage } from "./pages/recording/recording.js";
import { runsPage } from "./pages/runs/runs.js";

/** @type {Map<string, Page>} */
const PAGES = new Map(
  Object.entries({
    home: homePage,
    corpus: overviewPage,
    episodes: episodesPage,
    episode: episodePage,
    review: reviewPage,
    changes: applyPage,
    recording: recordingPage,
    runs: runsPage,
    dream: dreamPage,
  }),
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

async function navigate() {
  current.abort();
  dismissError();
  const { signal } = (current = new AbortController());
  const [name, search] = location.hash.slice(1).split(/\?(.*)/);
  const query = new URLSearchParams(search);
  addShortcuts(signal, [[["?"], "Show these keys", showShortcuts]]);
  main.setAttribute("aria-busy", "true");
  const shown = await render(name || "home", query, signal).catch((error) =>
    errorState("This cannot be shown", error),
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
  /** @type {Folder[]} */
  const folders = await get("folders", {}, signal);
  if (name === "home" && folders.length === 1)
    return location.replace(folderUrl(folders[0])) ?? null;
  const folder = folders.find((folder) => folder.name === query.get("in"));
  document.title = [folder?.name, "playtrace studio"].filter(Boolean).join(" · ");
  fill(header, headerContent(name === "episode" ? "episodes" : name, folder));
  fill(notices);
  if (folder?.kind === "corpus") watchCorrections(folder.name, name, signal);
  const page = PAGES.get(name);
  if (!page) throw new Error("The studio has no such page. Check the address.");
  return page(query, signal, folders);
}

/**
 * Says on every page of a corpus whether edits wait, whichever tab or program made them.
 * @param {string} folder
 * @param {string} page
 * @param {AbortSignal} signal
 */
function watchCorrections(folder, page, signal) {
  let requests = 0;
  const refresh = async () => {
    const request = ++requests;
    /** @type {Status | null} The page itself reports a corpus that cannot be read. */
    const status = await get("status", { in: folder }, signal).catch(() => null);
    if (!status || signal.aborted || request < requests) return true;
    dispatchEvent(new CustomEvent(VERSION_READ, { detail: status.version }));
    // The Apply page says in its heading what waits.
    const shown = page === "changes" ? { ...status, pending: 0 } : status;
    fill(notices, correctionNotices(shown, pageUrl("changes", { in: folder })));
    return true;
  };
  addEventListener(EDITED, refresh, { signal });
  refresh();
  poll(NOTICES_MS, signal, refresh);
}

/**
 * @param {string} page
 * @param {Folder} [folder]
 */
function headerContent(page, folder) {
  const tabs = (folder?.kind === "corpus" ? CORPUS_TABS : []).map(([name, label]) =>
    h(
      "a",
      { href: pageUrl(name, { in: folder?.name }), "aria-current": name === page && "page" },
      label,
    ),
  );
  return [
    h("a", { class: "brand", href: "#" }, h("img", { src: "icon.svg", alt: "" }), "playtrace"),
    folder && h("a", { class: "folder", href: folderUrl(folder) }, folder.name),
    h("nav", {}, tabs),
    h("button", { class: "quiet", onclick: showShortcuts }, "Keys", h("kbd", {}, "?")),
  ];
}

addEventListener("hashchange", navigate);
addEventListener("keydown", handleShortcut);
addEventListener("click", ignoreSecondClick, { capture: true });
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason?.name !== "AbortError") toast(errorMessage(event.reason), true);
});
navigate();
