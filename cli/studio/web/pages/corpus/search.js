// The Search page. Its URL holds the question, apart from a screenshot, which only this tab has.

import { toast } from "../../components/dialogs.js";
import { emptyState, errorState, heading, progressBar, warnings } from "../../components/layout.js";
import { encode, episodeUrl, isSubset, pageUrl } from "../../lib/api.js";
import { context2d, fill, h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { runJob } from "../../lib/jobs.js";
import { editsSaved } from "./edits.js";
import { filterBar } from "./filter-bar.js";
import { readFilter } from "./filter.js";
import { hitsCard } from "./search-hits.js";

const FIRST_HITS = 24;
const MAX_HITS = 1536;
const MAX_IMAGE_BYTES = 50e6;
const PICTURES_ADVICE =
  "An image-text model then looks for the words in the pictures. The first time, it is downloaded and takes some minutes.";

/** @type {Map<string, Blob>} The screenshots that this tab has searched by. */
const screenshots = new Map();
/** @type {{hash: string, results: SearchResults} | null} Going back from a hit shows these again. */
let latest = null;

/** @type {Page} */
export async function searchPage(query, signal, folders) {
  const folder = query.get("in") ?? "";
  /** @param {Query} question */
  const ask = (question) => {
    const hash = pageUrl("search", { in: folder, ...readFilter(query), ...question });
    latest = null;
    if (hash === location.hash) dispatchEvent(new Event("hashchange"));
    else location.assign(hash);
  };
  const bar = await filterBar("search", query, signal, false);
  const results = h("div");
  showResults(results, query, !isSubset(query, folders), signal).catch((error) => {
    if (signal.aborted) return;
    // Hits that are remembered may be of a recording that has gone.
    latest = null;
    fill(results, errorState("The search failed", error));
  });
  const subtitle = "Find the moments that look like a screenshot, match some words, or are rare.";
  return [heading("Search", subtitle), searchBar(query, ask, signal), bar, preview(query), results];
}

/**
 * @param {URLSearchParams} query
 * @param {(question: Query) => void} ask
 * @param {AbortSignal} signal
 */
function searchBar(query, ask, signal) {
  const words = h("input", {
    type: "search",
    required: true,
    pattern: ".*\\S.*",
    "aria-label": "Words",
    placeholder: "Words in tasks, notes and screens' names",
    value: query.get("words") ?? "",
  });
  const inPictures = h("input", { type: "checkbox", checked: query.has("pictures") });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    ask({ words: words.value, pictures: inPictures.checked ? "yes" : null });
  };

  /** @param {File | undefined} file */
  const askByImage = (file) => {
    if (!file) return;
    if (file.size > MAX_IMAGE_BYTES)
      return toast(`${file.name} is too large for a screenshot. Give a PNG or JPEG file.`, true);
    const image = `${Date.now()}-${screenshots.size}`;
    screenshots.set(image, file);
    ask({ image });
  };
  const onchange = () => askByImage(chooser.files?.[0]);
  const chooser = h("input", { type: "file", accept: "image/png,image/jpeg", onchange });
  /** @type {(event: Event, data: DataTransfer | null) => void} */
  const take = (event, data) => {
    if (!data?.types.includes("Files")) return;
    event.preventDefault();
    askByImage(data.files[0]);
  };
  addEventListener("paste", (event) => take(event, event.clipboardData), { signal });
  addEventListener("drop", (event) => take(event, event.dataTransfer), { signal });
  addEventListener("dragover", (event) => event.preventDefault(), { signal });

  return h(
    "form",
    { class: "search-bar tools", onsubmit },
    words,
    h("button", { class: "primary" }, "Search"),
    h("label", { title: PICTURES_ADVICE }, inPictures, " Also in the pictures"),
    h("label", { class: "button last" }, chooser, "Choose a screenshot"),
    h("button", { type: "button", onclick: () => ask({ rare: "yes" }) }, "Rarest footage"),
  );
}

/** Shows what is searched for, if the search bar does not. @param {URLSearchParams} query */
function preview(query) {
  const image = screenshots.get(query.get("image") ?? "");
  const like = query.get("like");
  if (image) {
    const canvas = h("canvas", { role: "img", "aria-label": "Screenshot" });
    createImageBitmap(image).then(
      (bitmap) => {
        [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
        context2d(canvas).drawImage(bitmap, 0, 0);
      },
      // The search itself says what is wrong with the file.
      () => canvas.remove(),
    );
    return h("p", { class: "query" }, canvas, "The moments that look like this screenshot");
  }
  if (like) {
    const step = Number(query.get("step"));
    const href = episodeUrl(query.get("in") ?? "", like, [step, step + 1]);
    const link = h("a", { href }, `step ${step} of ${format.shortId(like)}`);
    return h("p", { class: "query" }, h("span", {}, "The moments that look like ", link));
  }
  const rare = "The footage that is least like the rest of its game. Glitches often hide here.";
  return query.has("rare") && h("p", { class: "query" }, rare);
}

/**
 * @param {URLSearchParams} query
 * @returns {Promise<SearchQuestion | null>}
 */
async function readQuestion(query) {
  const image = screenshots.get(query.get("image") ?? "");
  const [text, episode_id] = [query.get("words"), query.get("like")];
  if (image) return { kind: "image", base64: await base64(image) };
  if (text) return { kind: "words", text, in_pictures: query.has("pictures") };
  if (episode_id) return { kind: "like", episode_id, step: Number(query.get("step")) };
  return query.has("rare") ? { kind: "rare" } : null;
}

/**
 * @param {Blob} file
 * @returns {Promise<string>}
 */
function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(new Error("The screenshot cannot be read. Choose it again."));
    reader.readAsDataURL(file);
  });
}

/**
 * @param {HTMLElement} element
 * @param {URLSearchParams} query
 * @param {boolean} canEdit
 * @param {AbortSignal} signal
 */
async function showResults(element, query, canEdit, signal) {
  const folder = query.get("in") ?? "";
  const filter = readFilter(query);
  const { hash } = location;
  const limit = Math.min(Number(query.get("limit")) || FIRST_HITS, MAX_HITS);
  const question = await readQuestion(query);
  if (!question) {
    const advice = "In the player, More like this searches by the step that is shown.";
    return fill(element, emptyState("Drop or paste a screenshot here, or type some words", advice));
  }
  let results = latest?.hash === hash && latest.results;
  if (!results) {
    const show = (/** @type {JobProgress} */ progress) => fill(element, progressBar(progress));
    show({ stage: "searching", done: 0, total: 0 });
    await editsSaved();
    const request = { in: folder, question, filter: [...encode(filter)], limit };
    /** @type {{result: SearchResults, warnings: string[]}} */
    const { result, warnings } = await runJob("search", request, show, signal);
    results = { hits: result.hits, skipped: [...new Set([...result.skipped, ...warnings])] };
    latest = { hash, results };
  }
  /** @type {(label: string, changes: Query, title?: string) => Child} */
  const widen = (label, changes, title) => {
    const href = pageUrl("search", { ...Object.fromEntries(query), ...filter, ...changes });
    return h("a", { class: "button", href, title }, label);
  };
  const { hits, skipped } = results;
  const wider = [
    hits.length === limit && limit < MAX_HITS && widen("Show more", { limit: 4 * limit }),
    question.kind === "words" &&
      !question.in_pictures &&
      widen("Look in the pictures too", { pictures: "yes" }, PICTURES_ADVICE),
  ];
  const found = hits.length > 0 && (await hitsCard(folder, filter, hits, canEdit, signal));
  const foot = h("div", { class: "foot tools centred" }, wider);
  fill(element, warnings(skipped), found || emptyState("Nothing was found"), foot);
}
