// Keyboard shortcuts, and the buttons that show their keys.

import { h } from "../lib/dom.js";
import { confirmDialog, dismissError } from "./dialogs.js";

/** @typedef {[keys: string[], description: string, action: (event: KeyboardEvent) => unknown]} Shortcut */

/** @type {Set<Shortcut[]>} */
const active = new Set();
const KEY_LABELS = new Map([
  [" ", "Space"],
  ["ArrowLeft", "←"],
  ["ArrowRight", "→"],
  ["Escape", "Esc"],
]);

/**
 * @param {AbortSignal} signal The shortcuts are removed when it aborts.
 * @param {Shortcut[]} shortcuts
 */
export function addShortcuts(signal, shortcuts) {
  if (signal.aborted) return;
  active.add(shortcuts);
  signal.addEventListener("abort", () => active.delete(shortcuts));
}

/** @param {KeyboardEvent} event */
export function handleShortcut(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isChord = event.ctrlKey !== event.altKey || event.metaKey;
  if (isHandledBy(event.target, key) || isChord || document.querySelector("dialog")) return;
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
function isHandledBy(target, key) {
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

export function showShortcuts() {
  const rows = [...active]
    .flat()
    .map(([keys, description]) => [
      h("dt", {}, ...keys.map((key) => h("kbd", {}, KEY_LABELS.get(key) ?? key))),
      h("dd", {}, description),
    ]);
  return confirmDialog("Keys", h("dl", { class: "shortcuts" }, rows));
}

/**
 * @param {string} key
 * @param {string} label
 * @param {() => unknown} action
 * @param {string} [kind]
 */
export function keyButton(key, label, action, kind) {
  const button = h("button", { class: kind }, label, h("kbd", { "aria-hidden": "true" }, key));
  button.addEventListener("click", (event) => {
    // After a click, Space should play rather than press it again.
    if (event.detail > 0) button.blur();
    action();
  });
  return button;
}
