// Playing inside a world model: beginning, steering, branching, pasting, and keeping the result.

import { link, post, postFor } from "./api.js";
import { fill, h } from "./dom.js";
import { branchRows } from "./dream-branches.js";
import { Dreamer } from "./dream-model.js";
import { Paster } from "./dream-paste.js";
import { imageOf, paint, rgbOf, square, stamp } from "./dream-pictures.js";
import { Tree, otherModel } from "./dream-tree.js";
import * as format from "./format.js";
import { card, empty, heading } from "./parts.js";
import { ask, keyButton, listen, toast } from "./prompts.js";

const ALTERNATIVES = 3;
const IDLE = { held: [], mouse: [0, 0], axes: [] };
/**
 * By run, so that a tree outlasts a visit to another view, and more training. Each is kept with the
 * model that it has the tokens of.
 * @type {Map<string, {tree: Tree, about: About}>}
 */
const trees = new Map();

addEventListener("beforeunload", (event) => {
  if ([...trees.values()].some(({ tree }) => !tree.isSaved)) event.preventDefault();
});

/** @type {View} */
export async function dream(query, signal) {
  const run = query.get("in") ?? "";
  /** @type {About} */
  const about = await post("dream", { in: run, ask: "about" });
  const dreamer = await carryOn(run, about, signal);
  const { tree } = dreamer;
  const [corpus, wasSaved] = [query.get("corpus"), tree.isSaved];
  if (corpus) {
    await dreamer.beginInCorpus(corpus, query.get("id") ?? "", Number(query.get("step")));
    if (!signal.aborted) history.replaceState(null, "", link("dream", { in: run }));
  } else if (!tree.current && about.clips > 0) {
    await dreamer.beginWithClip(0);
  }
  tree.isSaved = wasSaved;

  const branches = h("ol", { class: "branches" });
  const draw = () =>
    fill(
      branches,
      tree.current
        ? branchRows(tree, about.side, dreamer.name)
        : empty("Nothing yet", "Begin with images."),
    );
  tree.addEventListener("change", draw, { signal });
  draw();
  const rate = format.figure(dreamer.frameRate);
  const facts = `${about.model.toUpperCase()} at step ${format.count(about.step)} · ${about.side} pixels at ${rate} frames a second`;
  const [tools, paster] = [fileTools(dreamer), new Paster(dreamer)];
  const whileStill = h(
    "fieldset",
    {},
    card("Branches", "Click a frame to go on from it", branches),
  );
  dreamer.addEventListener(
    "change",
    () => (whileStill.disabled = tools.disabled = dreamer.isDrawing),
  );
  return [
    heading(`Inside ${run}`, facts, tools),
    h("div", { class: "dream" }, stage(dreamer, paster, signal), whileStill),
  ];
}

/**
 * A dreamer with the tree that this tab has for the run, which may have been trained again since.
 * @param {string} run
 * @param {About} about
 * @param {AbortSignal} signal
 */
async function carryOn(run, about, signal) {
  const kept = trees.get(run);
  const fits = kept?.about.side === about.side;
  if (kept && !fits && !kept.tree.isSaved) {
    saveTree(run, kept.tree, kept.about);
    toast("The run now has pictures of another size, so the earlier tree was saved as a file.");
  }
  const dreamer = new Dreamer(run, about, fits ? kept.tree : new Tree(), signal);
  if (fits && kept.about.tokenizer !== about.tokenizer) await dreamer.retokenize(kept.tree.nodes());
  trees.set(run, { tree: dreamer.tree, about });
  return dreamer;
}

/**
 * @param {string} run
 * @param {Tree} tree
 * @param {About} about
 */
function saveTree(run, tree, about) {
  download(new Blob([tree.toText(about)]), `${run.replaceAll("/", "-")}.dream.json`);
  tree.isSaved = true;
}

/**
 * @param {Dreamer} dreamer
 * @param {Paster} paster
 * @param {AbortSignal} signal
 */
function stage(dreamer, paster, signal) {
  const { tree, about } = dreamer;
  const picture = square(about.side);
  const screen = h("div", { class: "dream-screen" }, picture, paster.layer);
  const slider = h("input", {
    type: "range",
    min: 0,
    "aria-label": "Frame",
    oninput: () => seek(slider.valueAsNumber),
  });
  const [caption, advice] = [h("p", { class: "caption" }), h("p", { class: "advice" })];
  const seek = (/** @type {number} */ time) =>
    !dreamer.isDrawing && tree.path[time] && tree.choose(tree.path[time]);
  const play = () => {
    if (tree.current && !dreamer.isDrawing)
      Promise.resolve(screen.requestPointerLock()).catch(() => {});
    return dreamer.play(screen);
  };
  const remove = async () => {
    const node = tree.current;
    if (!node || dreamer.isDrawing) return;
    const words = h("p", {}, `Frame ${node.time} goes, with all that follows from it.`);
    if (await ask("Delete from here?", words, "Delete", true)) tree.remove(node);
  };
  /** @type {[key: string, label: string, act: () => unknown, kind?: string][]} */
  const actions = [
    ["p", "Play", play, "primary"],
    ["m", "Let it play", () => dreamer.play(null)],
    ["b", `Branch ×${ALTERNATIVES}`, () => dreamer.branch(ALTERNATIVES)],
    ["x", "Delete", remove],
  ];
  const stop = keyButton("Esc", "Stop", () => dreamer.stop(), "danger");
  const still = h(
    "fieldset",
    { class: "tools" },
    actions.map((action) => keyButton(...action)),
    chooser("Paste a picture", "image/*", ([file]) => paster.open(file)),
  );
  listen(signal, [
    ...actions.map(
      ([key, label, act]) => /** @type {import("./prompts.js").Shortcut} */ ([[key], label, act]),
    ),
    [["Escape"], "Stop", () => (dreamer.stop(), paster.close())],
    [["ArrowLeft"], "The frame before", () => seek((tree.current?.time ?? 0) - 1)],
    [["ArrowRight"], "The frame after", () => seek((tree.current?.time ?? 0) + 1)],
  ]);
  // While the pointer is locked, the browser keeps Escape to itself.
  document.addEventListener(
    "pointerlockchange",
    () => document.pointerLockElement || dreamer.stop(),
    { signal },
  );

  const show = () => {
    const { current, path } = tree;
    [still.disabled, slider.disabled, stop.hidden] = [
      dreamer.isDrawing || !current,
      dreamer.isDrawing,
      !dreamer.isDrawing,
    ];
    screen.toggleAttribute("data-drawing", dreamer.isDrawing);
    if (dreamer.isDrawing) paster.close();
    else document.exitPointerLock();
    [slider.max, slider.value, screen.dataset.frame] = [
      path.length - 1,
      current?.time,
      current?.time,
    ].map(String);
    paint(picture, current?.rgb ?? "");
    const other = current && otherModel(current, dreamer.name);
    fill(
      caption,
      current && [
        h("strong", {}, `Frame ${current.time}`),
        h("span", { class: "chip" }, other ? `drawn by ${other}` : current.origin),
        inputOf(current.input, about),
      ],
    );
  };
  for (const source of [tree, dreamer]) source.addEventListener("change", show, { signal });
  show();
  const keys = about.keys.map((key) => h("kbd", {}, key));
  fill(
    advice,
    "The mouse, the arrows or a gamepad steer. ",
    keys.length > 0 && ["It knows ", keys],
  );
  const parts = [
    screen,
    slider,
    caption,
    h("div", { class: "tools" }, still, stop),
    paster.tools,
    settings(dreamer),
    advice,
  ];
  return h("section", { class: "card dream-stage", "aria-label": "Screen" }, parts);
}

/**
 * @param {DreamInput} input
 * @param {About} about
 */
function inputOf({ held, mouse, axes }, about) {
  const numbers = [...mouse, ...axes].map((value, at) => {
    const name = ["right", "down", ...about.axes][at];
    return value !== 0 && h("span", {}, `${name} ${format.figure(value)}`);
  });
  return [held.map((key) => h("kbd", {}, key)), numbers];
}

/** @param {Dreamer} dreamer */
function settings(dreamer) {
  /** @type {(label: string, name: "temperature" | "context", range: Record<string, number | string>) => HTMLElement} */
  const setting = (label, name, range) => {
    const onchange = () => input.reportValidity() && (dreamer[name] = input.valueAsNumber);
    const input = h("input", {
      type: "number",
      required: true,
      value: dreamer[name],
      ...range,
      onchange,
    });
    return h("label", {}, label, input);
  };
  return h(
    "div",
    { class: "tools" },
    setting("Temperature", "temperature", { min: 0, max: 2, step: "any" }),
    setting("Context", "context", { min: 1, max: dreamer.about.context }),
  );
}

/** @param {Dreamer} dreamer */
function fileTools(dreamer) {
  const { run, tree, about } = dreamer;
  const name = run.replaceAll("/", "-");
  /** @param {File[]} files */
  const beginWith = async (files) => {
    files.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    const images = await Promise.all(files.map(imageOf));
    await dreamer.show(
      null,
      images.map((image) => ({ rgb: rgbOf(stamp(square(about.side), image)), input: IDLE })),
      "real",
    );
  };
  const save = () => saveTree(run, tree, about);
  const film = async () => {
    if (!tree.current) return toast("There is no frame yet.");
    const frames = tree.path.map(({ rgb, input }) => ({ rgb, input }));
    const { side, rate, stride } = about;
    download(await (await postFor("film", { side, rate, stride, frames })).blob(), `${name}.mp4`);
  };
  const anyClip = () => dreamer.beginWithClip(Math.floor(Math.random() * about.clips));
  return h(
    "fieldset",
    { class: "tools" },
    about.clips > 0 && h("button", { onclick: anyClip }, "Another start"),
    chooser("Start from images", "image/*", beginWith, true),
    chooser("Open", ".json", ([file]) => dreamer.open(file)),
    h("button", { onclick: save }, "Save"),
    h("button", { onclick: film }, "Export video"),
  );
}

/**
 * @param {string} label
 * @param {string} accept
 * @param {(files: File[]) => unknown} take
 */
function chooser(label, accept, take, multiple = false) {
  const onchange = () => {
    const files = [...(input.files ?? [])];
    // So that the same file can be chosen again.
    input.value = "";
    if (files.length > 0) take(files);
  };
  const input = h("input", { type: "file", accept, multiple, hidden: true, onchange });
  return [h("button", { onclick: () => input.click() }, label), input];
}

/**
 * @param {Blob} content
 * @param {string} name
 */
function download(content, name) {
  const href = URL.createObjectURL(content);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
