// The page of the marks that testers made, with their notes and their clips.

import { textDialog, toast } from "../../components/dialogs.js";
import { card, emptyState, heading, progressBar, warnings } from "../../components/layout.js";
import { framePicture } from "../../components/thumbnail.js";
import { apiUrl, encode, isSubset, pageUrl } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { runJob } from "../../lib/jobs.js";
import { enqueue, perform, undoAndApplyButtons } from "./edits.js";
import { filterBar } from "./filter-bar.js";
import { readFilter } from "./filter.js";
import { liveList } from "./list.js";

/** @type {Page} */
export async function marksPage(query, signal, folders) {
  const folder = query.get("in") ?? "";
  const canEdit = !isSubset(query, folders);
  const clips = new ClipDownloader(folder);
  /** @type {Map<string, HTMLElement>} Drawing a picture again would fetch it again. */
  const pictures = new Map();

  /** @param {MarkRow} mark */
  const picture = (mark) => {
    if (mark.excluded) return h("div", { class: "picture" }, "Excluded");
    const key = `${mark.episode_id} ${mark.step} ${mark.footage}`;
    const known = pictures.get(key) ?? framePicture(folder, mark, mark.step);
    pictures.set(key, known);
    return known;
  };
  /** @param {MarkRow} mark */
  const tile = (mark) => {
    const { episode_id: id, step, footage, note } = mark;
    const name = `${format.shortId(id)} at ${format.clock(Math.floor(mark.seconds))}`;
    const href = pageUrl("episode", { in: folder, id, step });
    const link = h(
      "a",
      { class: "thumbnail", href, title: "Open in the player" },
      picture(mark),
      h("span", { class: "id" }, name),
      h("span", {}, [mark.game, mark.build, mark.tester].filter(Boolean).join(" · ")),
      h("span", {}, mark.time?.replace("T", " ").replace("Z", " UTC")),
    );
    const download = () => clips.download({ mark: { episode_id: id, step, footage } });
    const onclick = () => writeNote(folder, mark, () => list.reload());
    const buttons = [
      canEdit && h("button", { onclick }, note ? "Edit note" : "Add note"),
      mark.has_video && !mark.excluded && h("button", { onclick: download }, "Download clip"),
    ];
    const parts = [link, note && h("p", {}, note), h("div", { class: "tools" }, buttons)];
    return h("article", { class: "moment", "aria-label": name }, parts);
  };
  const downloadAll = () => clips.download({ filter: [...encode(readFilter(query))] });
  /** @param {ListPage<MarkRow>} page */
  const draw = ({ rows, count }) =>
    card(
      format.plural(count, "mark"),
      h("button", { class: "primary", onclick: downloadAll }, "Download all clips"),
      h("div", { class: "gallery" }, rows.map(tile)),
    );

  const empty = emptyState(
    "This corpus has no mark",
    "A tester makes a mark with the recorder's hotkey.",
  );
  const [bar, list] = await Promise.all([
    filterBar("marks", query, signal, false),
    liveList({ name: "marks", draw, remark: lostMarks, empty }, query, signal),
  ]);
  const isNote = (/** @type {{note?: boolean}} */ undone) => undone.note === true;
  const tools = canEdit && undoAndApplyButtons(folder, signal, list.reload, isNote);
  const subtitle =
    "A mark is a moment that a tester pointed out, such as a bug. Its clip shows the seconds before it, with the input drawn in.";
  return [heading("Marks", subtitle, tools), bar, clips.status, list.element];
}

/** @param {ListPage<MarkRow>} page */
function lostMarks({ lost_marks: count }) {
  const lost = `The corpus lacks ${format.plural(count, "mark")} made during chat, typing or damaged video.`;
  return count > 0 && h("p", { class: "warning" }, lost);
}

/**
 * @param {string} folder
 * @param {MarkRow} mark
 * @param {() => Promise<unknown>} reload
 */
async function writeNote(folder, { episode_id: id, step, revision, note: old }, reload) {
  const question =
    "What went wrong here? The note goes into the clip's text. A blank one is removed.";
  const typed = await textDialog("Note", question, { "aria-label": "Note", value: old ?? "" });
  const note = typed?.trim();
  if (note === undefined || note === (old ?? "")) return;
  /** @type {Span} */
  const span = [step, step + 1];
  await enqueue(async () => {
    /** @type {Operation} */
    const operation = { kind: "add", span, change: { note } };
    await perform({ in: folder, id, revision, operation }, { span, note: true }, reload);
    await reload();
    toast(note ? "Saved the note" : "Removed the note");
  });
}

/** Has the server make clips, and downloads them with their texts as one ZIP file. */
class ClipDownloader {
  status = h("div");

  /** @param {string} folder */
  constructor(folder) {
    this.folder = folder;
  }

  /** The download starts even if the page has been left by then. @param {object} which */
  async download(which) {
    const line = h("div");
    this.status.append(line);
    const show = (/** @type {JobProgress} */ progress) => fill(line, progressBar(progress));
    show({ stage: "making clips", done: 0, total: 0 });
    try {
      /** @type {{job: string, result: ClipsReport, warnings: string[]}} */
      const made = await runJob("clips", { in: this.folder, ...which }, show);
      h("a", {
        href: apiUrl("download", { in: this.folder, job: made.job }),
        download: made.result.name,
      }).click();
      fill(line, warnings([...made.result.faults, ...made.warnings]));
      toast(`Made ${format.plural(made.result.clips, "clip")}`);
    } catch (error) {
      line.remove();
      throw error;
    }
  }
}
