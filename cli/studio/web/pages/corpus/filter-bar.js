// The bar in which a page's filter is changed, and saved as a subset.

import { get, pageUrl } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { conditions, readFilter, WORDS } from "./filter.js";
import { saveSubset } from "./save-subset.js";

/** A date may be a range, and the server offers only the first values of a long list. */
const MAX_MENU_VALUES = 200;
const DATE_EXAMPLE = "2026-03-01..2026-03-14";

/**
 * @param {string} view The page that the bar is on.
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 * @param {boolean} canSave Whether the bar offers to save the steps that pass as a subset.
 */
export async function filterBar(view, query, signal, canSave) {
  const folder = query.get("in") ?? "";
  const filter = readFilter(query);
  // Another filter finds other rows, so the list starts again at its first page.
  const others = [...query].filter(([name]) => !Object.hasOwn(filter, name) && name !== "first");
  /** @param {Filter} changed */
  const url = (changed) => pageUrl(view, { ...Object.fromEntries(others), ...changed });
  /** @type {FilterValues} */
  const values = await get("filter", { in: folder }, signal);
  const form = conditionForm(values, (name, value) =>
    location.assign(url({ ...filter, [name]: [...(filter[name] ?? []), value] })),
  );
  const chips = conditions(filter).map(({ label, rest }) =>
    h("a", { class: "chip", href: url(rest), title: "Remove this filter" }, label, " ✕"),
  );
  const onclick = () => saveSubset(folder, filter, "the steps that pass the filters");
  const save = canSave && h("button", { class: "last", onclick }, "Save as subset");
  return h("section", { class: "filter-bar tools", "aria-label": "Filters" }, form, chips, save);
}

/**
 * @param {FilterValues} values
 * @param {(name: string, value: string) => void} add
 */
function conditionForm(values, add) {
  const prefix = h(
    "select",
    { "aria-label": "Only or skip" },
    h("option", { value: "" }, "Only"),
    h("option", { value: "skip-" }, "Skip"),
  );
  const word = h(
    "select",
    { "aria-label": "Filter by", onchange: () => showValues() },
    WORDS.map((name) => h("option", {}, name)),
  );
  const slot = h("span");
  /** @type {HTMLInputElement | HTMLSelectElement} */
  let box;
  const showValues = () => {
    const name = WORDS[word.selectedIndex];
    const options = values[name].map((value) => h("option", { value }, value || "(unnamed)"));
    const isMenu = name !== "date" && options.length > 0 && options.length <= MAX_MENU_VALUES;
    const prompt = h("option", { value: "", hidden: true }, "Choose…");
    const placeholder = name === "date" && DATE_EXAMPLE;
    box = isMenu
      ? h("select", { "aria-label": "Value", required: true }, prompt, options)
      : h("input", { "aria-label": "Value", list: "filter-values", required: true, placeholder });
    fill(slot, box, !isMenu && h("datalist", { id: "filter-values" }, options));
  };
  showValues();
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    add(prefix.value + word.value, box.value);
  };
  return h("form", { class: "tools", onsubmit }, prefix, word, slot, h("button", {}, "Add filter"));
}
