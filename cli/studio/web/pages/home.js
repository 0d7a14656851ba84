// The home page, which lists the corpora, runs and recordings that the studio has found.

import { card, code, emptyState, heading } from "../components/layout.js";
import { pageUrl } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";

/** @type {[Folder["kind"], string][]} */
const KINDS = [
  ["corpus", "Corpora"],
  ["run", "Runs"],
  ["recording", "Recordings"],
];

/** @param {Folder} folder */
export function folderUrl({ kind, name }) {
  return pageUrl(kind === "run" ? "runs" : kind, { in: name });
}

/** @type {Page} */
export async function homePage(_query, _signal, folders) {
  if (folders.length === 0) {
    return emptyState(
      "The studio's folders are now empty",
      "Open a folder with ",
      code("playtrace studio PATH"),
    );
  }
  const cards = KINDS.map(([kind, title]) => {
    const ofKind = folders.filter((folder) => folder.kind === kind);
    const links = ofKind.map((folder) => h("a", { href: folderUrl(folder) }, folder.name));
    return links.length > 0 && card(title, links.length, h("div", { class: "list" }, links));
  });
  return [heading("Studio", plural(folders.length, "folder")), h("div", { class: "grid" }, cards)];
}
