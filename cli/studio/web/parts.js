// The pieces that every view is made of.

import { h } from "./dom.js";

/**
 * @param {string} title
 * @param {Child} remark
 * @param {Child[]} body
 */
export function card(title, remark, ...body) {
  const head = h("div", { class: "card-head" }, h("h2", {}, title), h("span", {}, remark));
  return h("section", { class: "card", "aria-label": title }, head, body);
}

/**
 * @param {string} title
 * @param {Child} remark
 * @param {Child[]} tools
 */
export function heading(title, remark, ...tools) {
  const words = h("div", {}, h("h1", {}, title), h("p", {}, remark));
  return h("div", { class: "heading" }, words, h("div", { class: "tools" }, tools));
}

/** @param {[label: string, value: string, href?: string][]} figures */
export function tiles(figures) {
  const made = figures.map(([label, value, href]) =>
    h("a", { class: "tile", href }, h("span", {}, label), h("strong", {}, value)),
  );
  return h("div", { class: "tiles" }, made);
}

/**
 * @param {Child[]} heads
 * @param {Child[][]} rows
 * @param {number} words So many columns hold words, and the rest numbers.
 */
export function table(heads, rows, words = heads.length) {
  /** @type {(tag: "th" | "td", cells: Child[]) => HTMLElement} */
  const row = (tag, cells) =>
    h("tr", {}, ...cells.map((cell, at) => h(tag, { class: at >= words && "number" }, cell)));
  const body = rows.map((cells) => row("td", cells));
  const whole = h("table", {}, h("thead", {}, row("th", heads)), h("tbody", {}, body));
  return h("div", { class: "scrolls" }, whole);
}

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export function empty(title, ...advice) {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice));
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {string} title
 * @param {unknown} error
 */
export function failure(title, error) {
  const words = [h("strong", {}, title), h("p", {}, messageOf(error))];
  return h("div", { class: "empty failure", role: "alert" }, words);
}

/** @param {string[]} faults */
export function warnings(faults) {
  return faults.map((fault) => h("p", { class: "warning", role: "alert" }, fault));
}

/** @param {Mode | null} mode */
export function modeChip(mode) {
  const name = { gameplay: "Gameplay", gui: "GUI", none: "No mode" }[mode ?? "none"];
  return h("span", { class: `chip ${mode ?? ""}` }, name);
}

/** @param {[name: string, colour: string][]} series */
export function legend(series) {
  const keys = series.map(([name, colour]) =>
    h("span", {}, h("i", { style: { background: colour } }), name),
  );
  return h("span", { class: "legend" }, keys);
}

/** @param {string} command */
export function code(command) {
  return h("code", {}, command);
}
