// All that the studio was opened on.

import { link } from "./api.js";
import { h } from "./dom.js";
import { counted } from "./format.js";
import { card, code, empty, heading } from "./parts.js";

/** @type {[Place["kind"], string][]} */
const KINDS = [
  ["corpus", "Corpora"],
  ["run", "Runs"],
  ["recording", "Recordings"],
];

/** @param {Place} place */
export function linkTo({ kind, name }) {
  return link(kind === "run" ? "runs" : kind, { in: name });
}

/** @type {View} */
export async function home(_query, _signal, places) {
  if (places.length === 0) {
    return empty("Nothing is here any more", "Open a folder with ", code("playtrace studio PATH"));
  }
  const cards = KINDS.map(([kind, title]) => {
    const ofKind = places.filter((place) => place.kind === kind);
    const links = ofKind.map((place) => h("a", { href: linkTo(place) }, place.name));
    return links.length > 0 && card(title, links.length, h("div", { class: "list" }, links));
  });
  return [heading("Studio", counted(places.length, "folder")), h("div", { class: "grid" }, cards)];
}
