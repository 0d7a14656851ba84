// Keys, messages and dialogs.

import { fill, h } from "./dom.js";

/** @typedef {[keys: string[], does: string, act: (event: KeyboardEvent) => unknown]} Shortcut */

/** @type {Set<Shortcut[]>} */
const active = new Set();
const SHOWN_AS = new Map([
  [" ", "Space"],
  ["ArrowLeft", "←"],
  ["ArrowRight", "→"],
  ["Escape", "Esc"],
]);
const SHOWN_MS = 4000;
let toastTimer = 0;

/**
 * @param {AbortSignal} signal Ends them.
 * @param {Shortcut[]} shortcuts
 */
export function listen(signal, shortcuts) {
  if (signal.aborted) return;
  active.add(shortcuts);
  signal.addEventListener("abort", () => active.delete(shortcuts));
}

/** @param {KeyboardEvent} event */
export function dispatch(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isChord = event.ctrlKey !== event.altKey || event.metaKey;
  if (isTakenBy(event.target, key) || isChord || document.querySelector("dialog")) return;
  const found = [...active].flat().find(([keys]) => keys.includes(key));
  if (!found) return;
  event.preventDefault();
  dismissError();
  found[2](event);
}

/**
 * Whether the control that has focus uses the key itself.
 * @param {EventTarget | null} target
 * @param {string} key
 */
function isTakenBy(target, key) {
  if (!(target instanceof Element)) return false;
  if (target.matches("input[type=range]")) return /^(Arrow|Page|Home|End)/.test(key);
  if (target.closest("input[type=checkbox], button, a")) return ["Enter", " "].includes(key);
  return target.matches("input, select");
}

/**
 * The first click of a double click may replace what is under the pointer, so the second would act
 * on something that nobody has seen. Any other click on a button begins a new action.
 * @param {MouseEvent} event
 */
export function ignoreSecondClick(event) {
  if (!(event.target instanceof Element && event.target.closest("button"))) return;
  if (event.detail <= 1) return dismissError();
  event.preventDefault();
  event.stopPropagation();
}

/** An error is about the action before, so it goes when the next one begins. */
export function dismissError() {
  document.querySelector("#toast .error")?.remove();
}

export function showShortcuts() {
  const rows = [...active]
    .flat()
    .map(([keys, does]) => [
      h("dt", {}, ...keys.map((key) => h("kbd", {}, SHOWN_AS.get(key) ?? key))),
      h("dd", {}, does),
    ]);
  return ask("Keys", h("dl", { class: "shortcuts" }, rows));
}

/**
 * @param {string} key
 * @param {string} label
 * @param {() => unknown} act
 * @param {string} [kind]
 */
export function keyButton(key, label, act, kind) {
  const button = h("button", { class: kind }, label, h("kbd", { "aria-hidden": "true" }, key));
  button.addEventListener("click", (event) => {
    // After a click, Space should play rather than press it again.
    if (event.detail > 0) button.blur();
    act();
  });
  return button;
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
  if (!isError) toastTimer = setTimeout(() => fill(output), SHOWN_MS);
}

/**
 * @param {string} title
 * @param {Child} body
 * @param {string} [yes] The button that agrees.
 * @param {boolean} isFinal Enter then cancels.
 * @returns {Promise<boolean>}
 */
export function ask(title, body, yes, isFinal = false) {
  const close = () => dialog.close();
  const buttons = [
    h("button", { type: "button", onclick: close, autofocus: isFinal }, yes ? "Cancel" : "Close"),
    yes && h("button", { value: "yes", class: isFinal ? "danger" : "primary" }, yes),
  ];
  const parts = [h("h2", {}, title), body, h("div", { class: "tools" }, buttons)];
  const dialog = h("dialog", { "aria-label": title }, h("form", { method: "dialog" }, parts));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

/**
 * Covers the page until the work is done.
 * @param {string} title
 * @param {string} advice
 * @param {Promise<unknown>} work
 */
export function busy(title, advice, work) {
  const parts = [h("h2", {}, title), h("p", {}, advice), h("progress")];
  const dialog = h("dialog", { "aria-label": title, closedby: "none" }, h("form", {}, parts));
  document.body.append(dialog);
  dialog.showModal();
  return work.finally(() => dialog.remove());
}
