// Freezes a filter's steps, or a search's hits, as a subset.

import { busyDialog, textDialog, toast } from "../../components/dialogs.js";
import { encode, pageUrl } from "../../lib/api.js";
import { runJob } from "../../lib/jobs.js";
import { editsSaved } from "./edits.js";

/**
 * Asks for a name, saves the subset, and goes to the list of subsets.
 * @param {string} folder
 * @param {Filter} filter
 * @param {string} what Names the steps for the dialog.
 * @param {ShownSpan[]} [spans] If these are given, only their steps are saved.
 */
export async function saveSubset(folder, filter, what, spans) {
  const question = `A subset freezes ${what}, with the labels that they have now. It leaves out excluded steps, and copies no video.`;
  const box = { required: true, "aria-label": "Name", placeholder: "no-idle" };
  const name = await textDialog("Save as a subset", question, box);
  if (name === null) return;
  await editsSaved();
  const request = { in: folder, name, filter: [...encode(filter)], spans };
  const saved = await changeSubsets("save-subset", request, "Saving the subset");
  toast(`Saved ${folder}@${name.trim()}. ${saved.join(" ")}`, saved.length > 0);
  location.assign(pageUrl("subsets", { in: folder }));
}

/**
 * Covers the page while the server changes the corpus, and returns the server's warnings.
 * @param {string} route
 * @param {{in: string, name: string}} request
 * @param {string} title
 */
export async function changeSubsets(route, request, title) {
  /** @type {Promise<{result: string[], warnings: string[]}>} */
  const job = runJob(route, request, () => {});
  await busyDialog(title, "Any edits that wait are applied first.", job);
  const { result: failures, warnings } = await job;
  return [...failures, ...warnings];
}
