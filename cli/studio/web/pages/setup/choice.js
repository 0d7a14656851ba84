// A checkbox with its label.

import { h } from "../../lib/dom.js";

/**
 * @param {Child} label
 * @param {boolean} checked
 */
export function choice(label, checked) {
  const box = h("input", { type: "checkbox", checked });
  return { box, element: h("label", { class: "choice" }, box, h("span", {}, label)) };
}
