// The page that lists a corpus's subsets, and deletes them.

import { confirmDialog, toast } from "../../components/dialogs.js";
import { card, code, emptyState, glossary, heading, table } from "../../components/layout.js";
import { pageUrl } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { selectionChips } from "./filter.js";
import { liveList } from "./list.js";
import { changeSubsets } from "./save-subset.js";

const TEXT_HEADERS = ["Subset", "Filters", "Frozen on"];
const HEADERS = [...TEXT_HEADERS, "Recordings", "Steps", "Length", "Removed steps", ""];

/** @type {Page} */
export async function subsetsPage(query, signal) {
  const folder = query.get("in") ?? "";
  /** @param {string} name */
  const remove = async (name) => {
    const warning = `The corpus keeps its recordings. A run or a program that reads ${folder}@${name} will no longer find it. This cannot be undone.`;
    if (!(await confirmDialog(`Delete the subset ${name}?`, h("p", {}, warning), "Delete", true)))
      return;
    const faults = await changeSubsets(
      "delete-subset",
      { in: folder, name },
      "Deleting the subset",
    );
    await list.reload();
    toast(`Deleted ${folder}@${name}. ${faults.join(" ")}`, faults.length > 0);
  };
  /** @param {SubsetRow} row */
  const cells = (row) => [
    h("a", { href: pageUrl("corpus", { in: `${folder}@${row.name}` }) }, row.name),
    selectionChips(row.filters),
    row.date,
    format.count(row.recordings),
    format.count(row.steps),
    format.duration(row.seconds),
    format.count(row.removed_steps),
    h("button", { class: "link", onclick: () => remove(row.name) }, "Delete"),
  ];
  /** @param {ListPage<SubsetRow>} page */
  const draw = ({ rows, count }) =>
    card(format.plural(count, "subset"), "", table(HEADERS, rows.map(cells), TEXT_HEADERS.length));
  const empty = emptyState(
    "This corpus has no subset",
    "Filter the episodes or search, and then click Save as subset.",
  );
  const list = await liveList({ name: "subsets", draw, empty }, query, signal);
  return [
    heading("Subsets", ["Every command reads a subset as ", code(`${folder}@NAME`)]),
    list.element,
    glossary([
      [
        "Subset",
        "Steps that were frozen with their labels. Later recordings and corrections do not change a subset, so an experiment on it can be repeated.",
      ],
      ["Filters", "The filters that chose the steps. They are never applied again."],
      [
        "Removed steps",
        "The steps that were erased or forgotten after the subset was frozen. Nothing else can remove a step.",
      ],
    ]),
  ];
}
