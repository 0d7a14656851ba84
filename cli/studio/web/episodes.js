// The episodes behind a figure.

import { address, episodeLink, get, link } from "./api.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { empty, heading, warnings } from "./parts.js";

/**
 * A picture that opens an episode at some steps.
 * @param {string} place
 * @param {{episode_id: string, footage: string, has_video?: boolean}} episode
 * @param {number} step The one that is shown.
 * @param {Span | undefined} span
 * @param {Child[]} lines
 */
export function thumbnail(place, { episode_id: id, footage, has_video }, step, span, ...lines) {
  const src = address("frames", { in: place, id, footage, first: step, count: 1 });
  const onerror = () => fill(picture, "No picture");
  const picture = h("div", { class: "picture" });
  fill(
    picture,
    has_video === false ? "No picture" : h("img", { src, alt: "", loading: "lazy", onerror }),
  );
  const name = h("span", { class: "id", title: id }, format.shortId(id));
  const words = lines.map((line) => line && h("span", {}, line));
  return h("a", { class: "thumbnail", href: episodeLink(place, id, span) }, picture, name, words);
}

/** @type {View} */
export async function episodes(query, signal) {
  const [place, wanted] = [query.get("in") ?? "", Object.fromEntries(query)];
  const [gallery, faults, foot] = [
    h("div", { class: "gallery" }),
    h("div"),
    h("p", { class: "foot" }),
  ];
  /** @param {number} skip */
  const load = async (skip) => {
    fill(foot, "Searching…");
    /** @type {Found} */
    const found = await get("episodes", { ...wanted, skip }, signal);
    gallery.append(...found.episodes.map((episode) => tile(place, episode)));
    faults.append(...warnings(found.faults));
    const { next } = found;
    fill(foot, next !== null && h("button", { onclick: () => load(next) }, "Show more"));
    if (next === null && gallery.childElementCount === 0) {
      foot.replaceWith(empty("No episode matches", "Remove a filter, or search for other words."));
    }
    return found.recordings;
  };
  const body = h("div", {}, faults, gallery, foot);
  const recordings = await load(0);
  const search = h("input", {
    type: "search",
    placeholder: "Task, game, tester or id",
    "aria-label": "Search",
    value: wanted.text,
    onchange: () => location.assign(link("episodes", { ...wanted, text: search.value || null })),
  });
  const remark = `in ${format.counted(recordings, "recording")}`;
  return [heading("Episodes", remark, filters(wanted), search), body];
}

/**
 * @param {string} place
 * @param {Found["episodes"][number]} episode
 */
function tile(place, episode) {
  const { matches, steps, rate, game, tester, split, task } = episode;
  const [first, end] = matches?.first ?? [0, steps];
  const matching = matches && `, ${format.duration(matches.steps / rate)} matching`;
  return thumbnail(
    place,
    episode,
    Math.floor((first + end) / 2),
    matches?.first,
    [game, tester, split].filter(Boolean).join(" · "),
    [format.duration(steps / rate), matching],
    task,
  );
}

/** A chip for each, which removes it. @param {Record<string, string>} wanted */
function filters(wanted) {
  /** @type {Record<string, [string, ...string[]] | null>} Its words, and what goes with it. */
  const special = {
    in: null,
    text: null,
    bin: null,
    lag_below: null,
    axis: [`mouse ${wanted.axis}: ${format.motionBin(Number(wanted.bin))}`, "bin"],
    lag_from: [`lag: ${wanted.lag_from} to ${wanted.lag_below} ms`, "lag_below"],
  };
  return Object.entries(wanted).map(([name, value]) => {
    if (special[name] === null) return null;
    const plain = `${format.words(name)}: ${format.shortId(value) || "(unnamed)"}`;
    const [label, ...partners] = Object.hasOwn(special, name) ? special[name] : [plain];
    const without = Object.fromEntries([name, ...partners].map((gone) => [gone, null]));
    const href = link("episodes", { ...wanted, ...without });
    return h("a", { class: "chip", href, title: "Remove this filter" }, label, " ✕");
  });
}
