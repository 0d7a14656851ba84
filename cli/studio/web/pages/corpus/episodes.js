// The page that lists a corpus's episodes, filtered by a search or by a figure of the overview.

import { emptyState, heading, warnings } from "../../components/layout.js";
import { thumbnail } from "../../components/thumbnail.js";
import { get, pageUrl } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";

/** @type {Page} */
export async function episodesPage(query, signal) {
  const folder = query.get("in") ?? "";
  const filter = Object.fromEntries(query);
  const gallery = h("div", { class: "gallery" });
  const faults = h("div");
  const footer = h("p", { class: "foot" });
  /** @param {number} skip */
  const load = async (skip) => {
    fill(footer, "Searching…");
    /** @type {SearchResults} */
    const found = await get("episodes", { ...filter, skip }, signal);
    gallery.append(...found.episodes.map((episode) => tile(folder, episode)));
    faults.append(...warnings(found.faults));
    const { next } = found;
    fill(footer, next !== null && h("button", { onclick: () => load(next) }, "Show more"));
    if (next === null && gallery.childElementCount === 0) {
      footer.replaceWith(
        emptyState("No episode matches", "Remove a filter, or search for other words."),
      );
    }
    return found.recordings;
  };
  const body = h("div", {}, faults, gallery, footer);
  const recordings = await load(0);
  const search = h("input", {
    type: "search",
    placeholder: "Task, game, tester or id",
    "aria-label": "Search",
    value: filter.text,
    onchange: () => location.assign(pageUrl("episodes", { ...filter, text: search.value || null })),
  });
  const subtitle = `in ${format.plural(recordings, "recording")}`;
  return [heading("Episodes", subtitle, filters(filter), search), body];
}

/**
 * @param {string} folder
 * @param {SearchResults["episodes"][number]} episode
 */
function tile(folder, episode) {
  const { matches, steps, rate, game, tester, split, task } = episode;
  const [first, end] = matches?.first ?? [0, steps];
  const matching = matches && `, ${format.duration(matches.steps / rate)} matching`;
  return thumbnail(
    folder,
    episode,
    Math.floor((first + end) / 2),
    matches?.first,
    [game, tester, split].filter(Boolean).join(" · "),
    [format.duration(steps / rate), matching],
    task,
  );
}

/** Makes a chip for each filter, which removes it. @param {Record<string, string>} filter */
function filters(filter) {
  /**
   * Each entry has a chip's text, and then the parameters that are removed with it.
   * @type {Record<string, [string, ...string[]] | null>}
   */
  const special = {
    in: null,
    text: null,
    bin: null,
    lag_below: null,
    axis: [`mouse ${filter.axis}: ${format.motionBin(Number(filter.bin))}`, "bin"],
    lag_from: [`lag: ${filter.lag_from} to ${filter.lag_below} ms`, "lag_below"],
  };
  return Object.entries(filter).map(([name, value]) => {
    if (special[name] === null) return null;
    const plain = `${format.words(name)}: ${format.shortId(value) || "(unnamed)"}`;
    const [label, ...companions] = Object.hasOwn(special, name) ? special[name] : [plain];
    const without = Object.fromEntries([name, ...companions].map((removed) => [removed, null]));
    const href = pageUrl("episodes", { ...filter, ...without });
    return h("a", { class: "chip", href, title: "Remove this filter" }, label, " ✕");
  });
}
