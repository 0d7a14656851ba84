// The Apply page, which writes the saved corrections to the tables and lists what that changed.

import {
  card,
  emptyState,
  errorMessage,
  errorState,
  heading,
  modeChip,
  tiles,
  warnings,
} from "../../components/layout.js";
import { addShortcuts, keyButton } from "../../components/shortcuts.js";
import { thumbnail } from "../../components/thumbnail.js";
import { get, poll } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { apply } from "./edits.js";

const RUNNING_POLL_MS = 300;
const IDLE_POLL_MS = 3000;

/** @type {[ChangeKind, string, string][]} */
const KINDS = [
  ["inferred", "By look-alike pictures", "your corrections spread to these spans; check them"],
  ["correction", "By corrections", ""],
  ["screen_answer", "By answers for screens", ""],
  ["undo", "By removed corrections", ""],
  ["excluded", "Excluded", ""],
  ["included", "Included again", ""],
  ["task_added", "Tasks given", ""],
  ["task_removed", "Tasks taken away", ""],
];

/** @type {Page} */
export async function applyPage(query, signal) {
  const folder = query.get("in") ?? "";
  const container = h("div");
  const problem = h("div");
  let shown = "";
  let requests = 0;
  let nextRefreshMs = 0;
  const refresh = async () => {
    const request = ++requests;
    /** @type {Status} */
    const { pending, job } = await get("status", { in: folder }, signal);
    if (request < requests) return;
    const isRunning = job?.state === "running";
    nextRefreshMs = isRunning ? 0 : performance.now() + IDLE_POLL_MS;
    fill(problem);
    // Drawing the same report again would fetch all its pictures again.
    const state = JSON.stringify([pending, job]);
    if (state === shown) return;
    shown = state;
    const subtitle = pending
      ? `${format.plural(pending, "recording")} with edits that are saved, and not yet in the tables`
      : "The tables have every correction";
    const button = !isRunning && pending > 0 && keyButton("a", "Apply", start, "primary");
    fill(container, heading("Apply", subtitle, button), jobReport(folder, job, pending));
  };
  const refreshOrWarn = () =>
    refresh().catch((error) => {
      nextRefreshMs = 0;
      fill(problem, warnings([errorMessage(error)]));
    });
  const start = () => apply(folder).then(refreshOrWarn);
  addShortcuts(signal, [[["a"], "Apply the corrections to the tables", start]]);
  await refreshOrWarn();
  // The polling never ends, since another tab may start a job at any time.
  poll(RUNNING_POLL_MS, signal, async () => {
    if (performance.now() >= nextRefreshMs) await refreshOrWarn();
    return true;
  });
  return [problem, container];
}

/**
 * @param {string} folder
 * @param {Status["job"]} job
 * @param {number} pending
 */
function jobReport(folder, job, pending) {
  if (!job) {
    const title = pending ? "Ready to apply" : "Nothing to apply";
    return emptyState(
      title,
      "Apply writes your corrections to the tables, labels their games again, and lists the changes here.",
    );
  }
  if (job.state === "failed")
    return errorState("The corrections are saved, but not applied", job.error);
  if (job.state === "running") {
    const progress = h("progress", { max: job.total, value: job.total > 0 && job.done });
    return emptyState(`Applying: ${job.stage}`, progress);
  }
  const cards = KINDS.map(([kind, title, subtitle]) => {
    const spans = job.changes.filter((change) => change.kind === kind);
    const thumbnails = spans.map((change) => {
      const { step, steps, from, to, task, rate } = change;
      /** @type {Span} */
      const span = [step, step + steps];
      const now = from !== to ? [modeChip(from), " → ", modeChip(to)] : task && `“${task}”`;
      const where = `${format.steps(span)}, ${format.duration(steps / rate)}`;
      return thumbnail(folder, change, Math.floor((span[0] + span[1]) / 2), span, now, where);
    });
    return spans.length > 0 && card(title, subtitle, h("div", { class: "gallery" }, thumbnails));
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
      ["Steps changed by corrections", steps("correction", "screen_answer", "undo")],
      ["Steps changed elsewhere", steps("inferred")],
      ["Steps excluded", steps("excluded")],
      ["Steps included again", steps("included")],
      ["Steps given a task", steps("task_added")],
    ]),
    count > 0 ? cards : emptyState("No step changed"),
    rest > 0 && h("p", { class: "foot" }, `${format.plural(rest, "shorter span")} are not shown`),
  ];
}
