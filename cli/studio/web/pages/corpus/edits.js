// Sends this tab's edits to the server one at a time, and undoes and applies them.

import { textDialog, toast } from "../../components/dialogs.js";
import { errorMessage } from "../../components/layout.js";
import { addShortcuts, keyButton } from "../../components/shortcuts.js";
import { Conflict, episodeUrl, pageUrl, post } from "../../lib/api.js";
import * as format from "../../lib/format.js";

/** @typedef {{in: string, id: string, revision: string, operation: Operation}} EditRequest */
/**
 * The steps that were edited. An answer for a screen also has the screen's id, and the note of
 * a mark says that it is one. Edits with the same `batch` are one action, and are undone together.
 * @typedef {{span: Span, screen?: string, note?: boolean, batch?: symbol}} EditTarget
 */
/** @typedef {EditRequest & EditTarget} UndoEntry */

/** The window fires this once an edit is on the disk, or has been refused as out of date. */
export const EDITED = "playtrace-edited";

/** @type {UndoEntry[]} The inverses of this tab's edits, which undo sends on any page. */
const undoStack = [];
/** @type {Promise<unknown>} Each edit waits for the revision that the one before it brings. */
let saving = Promise.resolve();
let refusals = 0;

/**
 * Queues work behind the pending edits. It is dropped if one is refused, as it was meant to follow.
 * @param {() => Promise<unknown>} work
 */
export function enqueue(work) {
  const before = refusals;
  saving = saving
    .then(() => refusals === before && work())
    .catch((error) => {
      refusals++;
      toast(errorMessage(error), true);
    });
  return saving;
}

/** Resolves once the edits that are queued now have been saved or refused. */
export function editsSaved() {
  return saving;
}

/**
 * Sends an operation, and keeps its inverse for undo. Call it from work that is queued.
 * @param {EditRequest} request
 * @param {EditTarget} target
 * @param {() => Promise<unknown>} reload Shows what is stored, if the request was out of date.
 */
export async function perform(request, target, reload) {
  const { edits, inverse } = await send(request, reload);
  undoStack.push({ ...request, ...target, revision: edits.revision, operation: inverse });
  return edits;
}

/**
 * @param {EditRequest} request
 * @param {() => Promise<unknown>} reload
 */
async function send(request, reload) {
  /** @type {EditResponse} */
  const saved = await post("edit", request).catch(async (error) => {
    if (error instanceof Conflict) {
      dispatchEvent(new Event(EDITED));
      await reload();
    }
    throw error;
  });
  dispatchEvent(new Event(EDITED));
  return saved;
}

/** @param {string} folder */
export function apply(folder) {
  return enqueue(async () => {
    await post("apply", { in: folder });
    location.assign(pageUrl("changes", { in: folder }));
  });
}

/**
 * Adds the Undo and Apply keys for as long as a page is shown, and returns their buttons.
 * @param {string} folder
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} reload Shows the corrections that are stored now.
 * @param {(undone: UndoEntry) => boolean} show Goes to an undone edit, if this page has it.
 */
export function undoAndApplyButtons(folder, signal, reload, show) {
  const undo = async () => {
    const last = undoStack.findLast((edit) => edit.in === folder);
    if (!last) return toast("This tab has nothing to undo.");
    const { id, span, screen, batch } = last;
    const edits = batch ? undoStack.filter((edit) => edit.batch === batch) : [last];
    for (const edit of edits.toReversed()) await undoOne(edit, reload);
    await reload();
    const one = screen ? "answer" : `edit of ${format.steps(span)} in ${format.shortId(id)}`;
    toast(`Undid the ${edits.length > 1 ? `edits of ${edits.length} spans` : one}`);
    if (signal.aborted || show(last)) return;
    location.assign(screen ? pageUrl("review", { in: folder }) : episodeUrl(folder, id, span));
  };
  return keyActions(signal, [
    ["z", "Undo", "Undo this tab's last edit", () => enqueue(undo)],
    ["a", "Apply", "Apply the corrections to the tables", () => apply(folder), "primary"],
  ]);
}

/**
 * @param {UndoEntry} edit
 * @param {() => Promise<unknown>} reload
 */
async function undoOne(edit, reload) {
  const forget = () => undoStack.splice(undoStack.indexOf(edit), 1);
  const { id, revision, operation } = edit;
  await send({ in: edit.in, id, revision, operation }, reload).catch((error) => {
    if (error instanceof Conflict) forget();
    throw error;
  });
  forget();
}

/** @param {string} steps Names the steps that get the task. */
export function askForTask(steps) {
  return textDialog("Write a task", `What is the player doing in ${steps}?`, {
    required: true,
    pattern: ".*\\S.*",
    title: "Write some words",
    "aria-label": "Task",
    placeholder: "find the key",
  });
}

/**
 * Adds a shortcut for each action, which a held key does not repeat, and returns their buttons.
 * @param {AbortSignal} signal
 * @param {[key: string, label: string, description: string, action: () => unknown, kind?: string][]} actions
 */
export function keyActions(signal, actions) {
  addShortcuts(
    signal,
    actions.map(([key, , description, action]) => [
      [key],
      description,
      (event) => event.repeat || action(),
    ]),
  );
  return actions.map(([key, label, , action, kind]) => keyButton(key, label, action, kind));
}
