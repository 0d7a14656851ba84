// A frame of an episode, as a link that opens the episode.

import { apiUrl, episodeUrl } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";

/** @typedef {{episode_id: string, footage: string, has_video?: boolean}} Footage */

/**
 * @param {string} folder
 * @param {Footage} episode
 * @param {number} step The step whose frame is shown.
 * @param {Span | undefined} span The steps that the link selects.
 * @param {Child[]} lines
 */
export function thumbnail(folder, episode, step, span, ...lines) {
  const id = episode.episode_id;
  const picture = framePicture(folder, episode, step);
  const name = h("span", { class: "id", title: id }, format.shortId(id));
  const words = lines.map((line) => line && h("span", {}, line));
  return h("a", { class: "thumbnail", href: episodeUrl(folder, id, span) }, picture, name, words);
}

/**
 * @param {string} folder
 * @param {Footage} episode
 * @param {number} step
 */
export function framePicture(folder, { episode_id: id, footage, has_video }, step) {
  const src = apiUrl("frames", { in: folder, id, footage, first: step, count: 1 });
  const onerror = () => fill(picture, "No picture");
  const picture = h("div", { class: "picture" });
  fill(
    picture,
    has_video === false ? "No picture" : h("img", { src, alt: "", loading: "lazy", onerror }),
  );
  return picture;
}
