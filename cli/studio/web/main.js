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
import { readFilter } from "./pages/corpus/filter.js";
import { VERSION_READ } from "./pages/corpus/live-data.js";
import { marksPage } from "./pages/corpus/marks.js";
import { correctionNotices } from "./pages/corpus/notices.js";
import { overviewPage } from "./pages/corpus/overview.js";
import { recordingsPage, testersPage } from "./pages/corpus/quality.js";
import { reviewPage } from "./pages/corpus/review.js";
import { searchPage } from "./pages/corpus/search.js";
import { subsetsPage } from "./pages/corpus/subsets.js";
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
    recordings: recordingsPage,
    testers: testersPage,
    marks: marksPage,
    search: searchPage,
    subsets: subsetsPage,
    review: reviewPage,
    changes: applyPage,
    recording: recordingPage,
    runs: runsPage,
    dream: dreamPage,
  }),
);
/** The filter of one of these pages goes along to the others. */
const FILTERED_TABS = [
  ["episodes", "Episodes"],
  ["recordings", "Recordings"],
  ["testers", "Testers"],
  ["marks", "Marks"],
  ["search", "Search"],
];
/** These pages change a corpus, so a subset lacks them. */
const EDITING_TABS = [
  ["subsets", "Subsets"],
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
  const given = folders.filter(({ name }) => folders.every((other) => other.subset_of !== name));
  if (name === "home" && given.length === 1) return location.replace(folderUrl(given[0])) ?? null;
  const folder = await findFolder(query.get("in") ?? "", folders, signal);
  document.title = [folder?.name, "playtrace studio"].filter(Boolean).join(" · ");
  fill(header, headerContent(name === "episode" ? "episodes" : name, readFilter(query), folder));
  fill(notices);
  if (folder?.kind === "corpus") watchCorrections(folder.name, name, signal);
  const page = PAGES.get(name);
  if (!page) throw new Error("The studio has no such page. Check the address.");
  if (folder?.subset_of && EDITING_TABS.some(([tab]) => tab === name))
    throw new Error(`A subset never changes. Open this page in ${folder.subset_of}.`);
  return page(query, signal, folder && !folders.includes(folder) ? [...folders, folder] : folders);
}

/**
 * The server lists only the subsets that were on its command line, and opens any other by name.
 * @param {string} name
 * @param {Folder[]} folders
 * @param {AbortSignal} signal
 * @returns {Promise<Folder | undefined>}
 */
async function findFolder(name, folders, signal) {
  const listed = folders.find((folder) => folder.name === name);
  return listed ?? (name.includes("@") ? get("folder", { in: name }, signal) : undefined);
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
 * @param {Filter} filter
 * @param {Folder} [folder]
 */
function headerContent(page, filter, folder) {
  /** @type {(tabs: string[][], query?: Query) => Child} */
  const links = (tabs, query) =>
    tabs.map(([name, label]) => {
      const href = pageUrl(name, { in: folder?.name, ...query });
      return h("a", { href, "aria-current": name === page && "page" }, label);
    });
  const whole = folder?.subset_of;
  const tabs = folder?.kind === "corpus" && [
    links([["corpus", "Overview"]]),
    links(FILTERED_TABS, filter),
    whole
      ? h("a", { href: pageUrl("subsets", { in: whole }) }, "All subsets")
      : links(EDITING_TABS),
  ];
  return [
    h("a", { class: "brand", href: "#" }, h("img", { src: "icon.svg", alt: "" }), "playtrace"),
    folder && h("a", { class: "folder", href: folderUrl(folder) }, folder.name),
    whole && h("span", { class: "chip" }, "Read-only subset"),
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
