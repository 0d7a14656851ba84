// What a corpus's pages say while its corrections and its tables disagree.

import { h } from "./dom.js";
import { counted } from "./format.js";
import { warnings } from "./parts.js";

/**
 * @param {Status} status
 * @param {string} [applyPage] The address of the page that applies the corrections.
 */
export function correctionNotices({ pending, lost }, applyPage) {
  if (lost.length > 0) {
    return warnings([`These corrections are lost: ${lost.join(", ")}. Restore them from a copy.`]);
  }
  const words = `Edits to ${counted(pending, "recording")} wait to be applied. `;
  const remedy = applyPage && h("a", { href: applyPage }, "See what waits");
  return pending > 0 && h("p", { class: "warning", role: "status" }, words, remedy);
}
