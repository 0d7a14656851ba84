// Bar charts and histograms, in which every bar is a link.

import { h } from "../lib/dom.js";

/**
 * @typedef {{label: string, value: string, href?: string,
 *   parts: [amount: number, colour: string][]}} Bar
 */

const SHOWN_AT_FIRST = 8;

/** @param {Bar[]} rows */
export function barChart(rows) {
  const totals = rows.map(({ parts }) => parts.reduce((sum, [amount]) => sum + amount, 0));
  const longest = totals.reduce((max, total) => Math.max(max, total), Number.MIN_VALUE);
  const links = rows.map(({ label, value, href, parts }) => {
    const segments = parts
      .filter(([amount]) => amount > 0)
      .map(([amount, background]) =>
        h("i", { style: { background, width: `${(100 * amount) / longest}%` } }),
      );
    const cells = [h("span", { title: label }, label), h("div", {}, segments), h("b", {}, value)];
    return h("a", { class: "bar", href }, cells);
  });
  const rest = links.length > SHOWN_AT_FIRST + 1 ? links.splice(SHOWN_AT_FIRST) : [];
  return [
    links,
    rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), rest),
  ];
}

/** @param {{amount: number, title: string, colour: string, tick?: string, href?: string}[]} bins */
export function histogram(bins) {
  const tallest = Math.max(...bins.map(({ amount }) => amount), 1);
  const columns = bins.map(({ amount, title, colour, tick, href }) => {
    const style = { background: colour, height: `${(100 * amount) / tallest}%` };
    const parts = [h("div", {}, amount > 0 && h("i", { style })), h("span", {}, tick)];
    return h("a", { href: amount > 0 && href, title, "aria-label": title }, parts);
  });
  return h("div", { class: "histogram" }, columns);
}
