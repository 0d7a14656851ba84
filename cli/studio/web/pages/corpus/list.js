// What the pages with a table of `playtrace list` share: paged rows that follow the corpus.

import { emptyState, errorState } from "../../components/layout.js";
import { encode, pageUrl } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { readFilter } from "./filter.js";
import { LiveData } from "./live-data.js";

/**
 * @template Row
 * @typedef {object} List
 * @property {string} name The name of both the list and its page.
 * @property {(page: ListPage<Row>) => Child} draw
 * @property {(page: ListPage<Row>) => Child} [remark] What to show above the rows, or their lack.
 * @property {Child} empty What to show if there is no row, and no filter either.
 */

/**
 * Loads a page of a list. The element is drawn again whenever the corpus changes.
 * @template Row
 * @param {List<Row>} list
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
export async function liveList({ name, draw, remark, empty }, query, signal) {
  const filter = readFilter(query);
  const params = { ...filter, of: name, first: query.get("first") };
  /** @type {LiveData<ListPage<Row>>} */
  const live = new LiveData("list", query.get("in") ?? "", signal, params);
  const element = h("div", { class: "listing" });
  const nothing = encode(filter).size > 0 ? emptyState("Nothing passes the filters") : empty;
  try {
    await live.reload();
    live.follow((page) =>
      fill(
        element,
        remark?.(page),
        page.count > 0 ? [draw(page), pager(name, query, page)] : nothing,
      ),
    );
  } catch (error) {
    // The filter bar stays on the page, so that a mistaken filter can be removed.
    fill(element, errorState("This cannot be listed", error));
  }
  return { element, reload: () => live.reload() };
}

/**
 * @param {string} view
 * @param {URLSearchParams} query
 * @param {ListPage<unknown>} page
 */
function pager(view, query, { first, rows, count: total, page_rows }) {
  if (total <= page_rows) return null;
  const end = first + rows.length;
  /** @type {(label: string, isShown: boolean, start: number) => Child} */
  const link = (label, isShown, start) => {
    const href = pageUrl(view, {
      ...Object.fromEntries(query),
      ...readFilter(query),
      first: start,
    });
    return isShown && h("a", { class: "button", href }, label);
  };
  return h(
    "div",
    { class: "foot tools centred" },
    link("First", first > 0, 0),
    link("Previous", first > 0, Math.max(first - page_rows, 0)),
    h("span", {}, `${count(first + 1)}–${count(end)} of ${count(total)}`),
    link("Next", end < total, end),
    link("Last", end < total, total - 1 - ((total - 1) % page_rows)),
  );
}
