// The small components that every page is made of.

import { h } from "../lib/dom.js";

/**
 * @param {string} title
 * @param {Child} subtitle
 * @param {Child[]} body
 */
export function card(title, subtitle, ...body) {
  const head = h("div", { class: "card-head" }, h("h2", {}, title), h("span", {}, subtitle));
  return h("section", { class: "card", "aria-label": title }, head, body);
}

/**
 * @param {string} title
 * @param {Child} subtitle
 * @param {Child[]} tools
 */
export function heading(title, subtitle, ...tools) {
  const text = h("div", {}, h("h1", {}, title), h("p", {}, subtitle));
  return h("div", { class: "heading" }, text, h("div", { class: "tools" }, tools));
}

/** @param {[label: string, value: string, href?: string][]} figures */
export function tiles(figures) {
  const links = figures.map(([label, value, href]) =>
    h("a", { class: "tile", href }, h("span", {}, label), h("strong", {}, value)),
  );
  return h("div", { class: "tiles" }, links);
}

/**
 * @param {Child[]} headers
 * @param {Child[][]} rows
 * @param {number} text The number of leading columns that hold text. The rest hold numbers.
 */
export function table(headers, rows, text = headers.length) {
  /** @type {(tag: "th" | "td", cells: Child[]) => HTMLElement} */
  const row = (tag, cells) =>
    h("tr", {}, ...cells.map((cell, index) => h(tag, { class: index >= text && "number" }, cell)));
  const body = rows.map((cells) => row("td", cells));
  const element = h("table", {}, h("thead", {}, row("th", headers)), h("tbody", {}, body));
  return h("div", { class: "scrolls" }, element);
}

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export function emptyState(title, ...advice) {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice));
}

/** @param {unknown} error */
export function errorMessage(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {string} title
 * @param {unknown} error
 */
export function errorState(title, error) {
  const text = [h("strong", {}, title), h("p", {}, errorMessage(error))];
  return h("div", { class: "empty failure", role: "alert" }, text);
}

/** @param {string[]} messages */
export function warnings(messages) {
  return messages.map((fault) => h("p", { class: "warning", role: "alert" }, fault));
}

/** @param {JobProgress} progress */
export function progressBar({ stage, done, total }) {
  const bar = h("progress", { max: total, value: total > 0 && done });
  return h("p", { class: "remark", role: "status" }, bar, " ", stage);
}

/**
 * Explains the words that a table uses.
 * @param {[term: string, meaning: Child][]} terms
 */
export function glossary(terms) {
  const rows = terms.map(([term, meaning]) => [h("dt", {}, term), h("dd", {}, meaning)]);
  return card("What the words mean", "", h("dl", { class: "terms" }, rows));
}

/** @param {Mode | null} mode */
export function modeChip(mode) {
  const name = { gameplay: "Gameplay", gui: "GUI", none: "No mode" }[mode ?? "none"];
  return h("span", { class: `chip ${mode ?? ""}` }, name);
}

/**
 * Says what has been answered for a screen or a span in Review, and whether the tables have it.
 * @param {ScreenRow["state"] | UncertainSpan["state"]} state
 */
export function stateChips(state) {
  const [name, kind] = {
    unanswered: ["Unanswered", ""],
    confirmed: ["Confirmed", "good"],
    flipped: ["Flipped", "mark"],
    mixed: ["Corrected", "mark"],
    excluded: ["Excluded", "bad"],
    applied: ["Answered", "good"],
    removed: ["Answer removed", ""],
  }[state];
  const note = state === "applied" ? "applied" : state !== "unanswered" && "saved, not applied";
  return [h("span", { class: `chip ${kind}` }, name), note && h("span", {}, note)];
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
