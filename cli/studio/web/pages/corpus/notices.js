// The notice that a corpus's pages show while its corrections and its tables disagree.

import { warnings } from "../../components/layout.js";
import { h } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";

/**
 * @param {Status} status
 * @param {string} [applyUrl] The address of the page that applies the corrections.
 */
export function correctionNotices({ pending, lost }, applyUrl) {
  if (lost.length > 0) {
    return warnings([`These corrections are lost: ${lost.join(", ")}. Restore them from a copy.`]);
  }
  const words = `Edits to ${plural(pending, "recording")} wait to be applied. `;
  const remedy = applyUrl && h("a", { href: applyUrl }, "Open the Apply page");
  return pending > 0 && h("p", { class: "warning", role: "status" }, words, remedy);
}
