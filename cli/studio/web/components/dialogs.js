// Toasts and modal dialogs.

import { fill, h } from "../lib/dom.js";

const TOAST_MS = 4000;
let toastTimer = 0;

/** An error is about the action before, so it goes when the next one begins. */
export function dismissError() {
  document.querySelector("#toast .error")?.remove();
}

/**
 * @param {string} message
 * @param {boolean} isError It then stays until it is clicked, or another action begins.
 */
export function toast(message, isError = false) {
  const output = document.querySelector("#toast");
  if (!output) return;
  clearTimeout(toastTimer);
  fill(output, h("p", { class: isError && "error", onclick: () => fill(output) }, message));
  if (!isError) toastTimer = setTimeout(() => fill(output), TOAST_MS);
}

/**
 * @param {string} title
 * @param {Child} body
 * @param {string} [confirmLabel] The button that agrees.
 * @param {boolean} isDestructive Enter then cancels.
 * @returns {Promise<boolean>}
 */
export function confirmDialog(title, body, confirmLabel, isDestructive = false) {
  return new Promise((resolve) => {
    // The dialog's own close event comes later, and keys that are pressed until then would be lost.
    const finish = (/** @type {boolean} */ isConfirmed) => {
      dialog.close();
      dialog.remove();
      resolve(isConfirmed);
    };
    const cancel = () => finish(false);
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      finish(true);
    };
    const buttons = [
      h(
        "button",
        { type: "button", onclick: cancel, autofocus: isDestructive },
        confirmLabel ? "Cancel" : "Close",
      ),
      confirmLabel && h("button", { class: isDestructive ? "danger" : "primary" }, confirmLabel),
    ];
    const parts = [h("h2", {}, title), body, h("div", { class: "tools" }, buttons)];
    const form = h("form", { method: "dialog", onsubmit }, parts);
    const dialog = h("dialog", { "aria-label": title, onclose: cancel }, form);
    document.body.append(dialog);
    dialog.showModal();
  });
}

/**
 * Asks for a line of text, and returns null if the dialog is cancelled.
 * @param {string} title
 * @param {Child} question
 * @param {import("../lib/dom.js").Attributes} attributes Those of the text box.
 */
export async function textDialog(title, question, attributes) {
  const input = h("input", { autocomplete: "off", ...attributes });
  const isConfirmed = await confirmDialog(title, [h("p", {}, question), input], "Save");
  return isConfirmed ? input.value : null;
}

/**
 * Covers the page until the work is done.
 * @param {string} title
 * @param {string} advice
 * @param {Promise<unknown>} work
 */
export function busyDialog(title, advice, work) {
  const parts = [h("h2", {}, title), h("p", {}, advice), h("progress")];
  const dialog = h("dialog", { "aria-label": title, closedby: "none" }, h("form", {}, parts));
  document.body.append(dialog);
  dialog.showModal();
  return work.finally(() => dialog.remove());
}
