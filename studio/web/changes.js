// Applying corrections, and what was labelled differently for them.

import { get, poll } from "./api.js";
import { fill, h } from "./dom.js";
import { apply } from "./editor.js";
import { thumbnail } from "./episodes.js";
import * as format from "./format.js";
import { card, empty, failure, heading, modeChip, tiles, warnings } from "./parts.js";
import { keyButton, listen } from "./prompts.js";

/** @type {[Relabelled["cause"], string, string][]} */
const CAUSES = [
  ["classifier", "By the classifier", "it learnt from the corrections; check these"],
  ["correction", "By corrections", ""],
  ["undo", "By removed corrections", ""],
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
  const cards = CAUSES.map(([cause, title, remark]) => {
    const spans = job.changes.filter((change) => change.cause === cause);
    const pictures = spans.map((change) => {
      const { span, modes, rate } = change;
      const now = [modeChip(modes[0]), " → ", modeChip(modes[1])];
      const where = `${format.steps(span)}, ${format.duration((span[1] - span[0]) / rate)}`;
      return thumbnail(place, change, Math.floor((span[0] + span[1]) / 2), span, now, where);
    });
    return spans.length > 0 && card(title, remark, h("div", { class: "gallery" }, pictures));
  });
  const rest = job.count - job.changes.length;
  return [
    warnings(job.faults),
    tiles([
      ["Recordings labelled again", format.count(job.relabelled)],
      ["Steps changed by corrections", format.count(job.steps.correction + job.steps.undo)],
      ["Steps changed by the classifier", format.count(job.steps.classifier)],
    ]),
    job.count > 0 ? cards : empty("No step changed its mode"),
    rest > 0 && h("p", { class: "foot" }, `${format.counted(rest, "shorter span")} are not shown`),
  ];
}
