// Applying corrections, and what that changed in the tables.

import { get, poll } from "./api.js";
import { fill, h } from "./dom.js";
import { apply } from "./editor.js";
import { thumbnail } from "./episodes.js";
import * as format from "./format.js";
import { card, empty, failure, heading, modeChip, tiles, warnings } from "./parts.js";
import { keyButton, listen } from "./prompts.js";

/** @type {[ChangeKind, string, string][]} */
const KINDS = [
  ["classifier", "By the classifier", "it learnt from the corrections; check these"],
  ["correction", "By corrections", ""],
  ["undo", "By removed corrections", ""],
  ["excluded", "Excluded", ""],
  ["included", "Included again", ""],
  ["task_added", "Tasks given", ""],
  ["task_removed", "Tasks taken away", ""],
  ["task_unused", "Tasks that are in no table", "their steps are flagged, so they make no clip"],
];

/** @type {View} */
export async function changes(query, signal) {
  const [place, holder] = [query.get("in") ?? "", h("div")];
  const refresh = async () => {
    /** @type {Status} */
    const { pending, job } = await get("status", { in: place }, signal);
    const isRunning = job?.state === "running";
    const remark = pending
      ? `${format.counted(pending, "recording")} with edits that are saved, and not yet in the tables`
      : "The tables have every correction";
    const button = !isRunning && pending > 0 && keyButton("a", "Apply", start, "primary");
    fill(holder, heading("Apply", remark, button), outcome(place, job, pending));
    return isRunning;
  };
  const watch = async () => (await refresh()) && void poll(300, signal, refresh);
  const start = () => apply(place).then(watch);
  listen(signal, [[["a"], "Apply the corrections to the tables", start]]);
  await watch();
  return holder;
}

/**
 * @param {string} place
 * @param {Status["job"]} job
 * @param {number} pending
 */
function outcome(place, job, pending) {
  if (!job) {
    const title = pending ? "Ready to apply" : "Nothing to apply";
    return empty(title, "Applying labels the corrected games again, and lists here what changed.");
  }
  if (job.state === "failed")
    return failure("The corrections are saved, but not applied", job.error);
  if (job.state === "running") {
    const progress = h("progress", { max: job.total, value: job.total > 0 && job.done });
    return empty(`Applying: ${job.stage}`, progress);
  }
  const cards = KINDS.map(([kind, title, remark]) => {
    const spans = job.changes.filter((change) => change.kind === kind);
    const pictures = spans.map((change) => {
      const { span, modes, task, rate } = change;
      const now = modes ? [modeChip(modes[0]), " → ", modeChip(modes[1])] : task && `“${task}”`;
      const where = `${format.steps(span)}, ${format.duration((span[1] - span[0]) / rate)}`;
      return thumbnail(place, change, Math.floor((span[0] + span[1]) / 2), span, now, where);
    });
    return spans.length > 0 && card(title, remark, h("div", { class: "gallery" }, pictures));
  });
  const count = Object.values(job.totals).reduce((sum, { spans }) => sum + spans, 0);
  const rest = count - job.changes.length;
  /** @type {(...kinds: ChangeKind[]) => string} */
  const steps = (...kinds) =>
    format.count(kinds.reduce((sum, kind) => sum + (job.totals[kind]?.steps ?? 0), 0));
  return [
    warnings(job.faults),
    tiles([
      ["Recordings labelled again", format.count(job.relabelled)],
      ["Steps changed by corrections", steps("correction", "undo")],
      ["Steps changed by the classifier", steps("classifier")],
      ["Steps excluded", steps("excluded")],
      ["Steps included again", steps("included")],
      ["Steps given a task", steps("task_added")],
    ]),
    count > 0 ? cards : empty("No step changed"),
    rest > 0 && h("p", { class: "foot" }, `${format.counted(rest, "shorter span")} are not shown`),
  ];
}
