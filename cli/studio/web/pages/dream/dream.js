// The page for playing inside a world model, with branching, pasting, saving and export.

import { confirmDialog, toast } from "../../components/dialogs.js";
import { card, emptyState, heading } from "../../components/layout.js";
import { addShortcuts, keyButton } from "../../components/shortcuts.js";
import { pageUrl, post, postRaw } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import * as format from "../../lib/format.js";
import { branchRows } from "./branches.js";
import { drawImage, frameCanvas, loadImage, paint, readRgb } from "./canvas.js";
import { ModelClient } from "./client.js";
import { PasteTool } from "./paste.js";
import { Tree, otherModel } from "./tree.js";

/** @import { Shortcut } from "../../components/shortcuts.js" */

const ALTERNATIVES = 3;
const IDLE = { held: [], mouse: [0, 0], axes: [] };
/**
 * Each run's tree is kept here, so that it outlasts a visit to another page, and more training. It
 * is kept with the description of the model whose tokens it holds.
 * @type {Map<string, {tree: Tree, info: ModelInfo}>}
 */
const trees = new Map();

addEventListener("beforeunload", (event) => {
  if ([...trees.values()].some(({ tree }) => !tree.isSaved)) event.preventDefault();
});

/** @type {Page} */
export async function dreamPage(query, signal) {
  const run = query.get("in") ?? "";
  /** @type {ModelInfo} */
  const info = await post("dream", { in: run, ask: "about" });
  const client = await resumeClient(run, info, signal);
  const { tree } = client;
  const corpus = query.get("corpus");
  const wasSaved = tree.isSaved;
  if (corpus) {
    await client.beginInCorpus(corpus, query.get("id") ?? "", Number(query.get("step")));
    if (!signal.aborted) history.replaceState(null, "", pageUrl("dream", { in: run }));
  } else if (!tree.current && info.clips > 0) {
    await client.beginWithClip(0);
  }
  tree.isSaved = wasSaved;

  const branches = h("ol", { class: "branches" });
  const draw = () =>
    fill(
      branches,
      tree.current
        ? branchRows(tree, info.size, client.name)
        : emptyState("Nothing yet", "Choose “Start from images” to begin."),
    );
  tree.addEventListener("change", draw, { signal });
  draw();
  const rate = format.significant(client.frameRate);
  const facts = `${info.model.toUpperCase()} at step ${format.count(info.step)} · ${info.size} pixels at ${rate} frames a second`;
  const tools = fileTools(client);
  const pasteTool = new PasteTool(client);
  const branchesPanel = h(
    "fieldset",
    {},
    card("Branches", "Click a frame to continue from it", branches),
  );
  client.addEventListener(
    "change",
    () => (branchesPanel.disabled = tools.disabled = client.isGenerating),
  );
  return [
    heading(`Inside ${run}`, facts, tools),
    h("div", { class: "dream" }, stage(client, pasteTool, signal), branchesPanel),
  ];
}

/**
 * Makes a client with this tab's tree for the run, which may have been trained again since.
 * @param {string} run
 * @param {ModelInfo} info
 * @param {AbortSignal} signal
 */
async function resumeClient(run, info, signal) {
  const kept = trees.get(run);
  const fits = kept?.info.size === info.size;
  if (kept && !fits && !kept.tree.isSaved) {
    saveTree(run, kept.tree, kept.info);
    toast("The run now has pictures of another size, so the earlier tree was saved as a file.");
  }
  const client = new ModelClient(run, info, fits ? kept.tree : new Tree(), signal);
  if (fits && kept.info.tokenizer !== info.tokenizer) await client.retokenize(kept.tree.nodes());
  trees.set(run, { tree: client.tree, info });
  return client;
}

/**
 * @param {string} run
 * @param {Tree} tree
 * @param {ModelInfo} info
 */
function saveTree(run, tree, info) {
  download(new Blob([tree.toText(info)]), `${run.replaceAll("/", "-")}.dream.json`);
  tree.isSaved = true;
}

/**
 * @param {ModelClient} client
 * @param {PasteTool} pasteTool
 * @param {AbortSignal} signal
 */
function stage(client, pasteTool, signal) {
  const { tree, info } = client;
  const picture = frameCanvas(info.size);
  const screen = h("div", { class: "dream-screen" }, picture, pasteTool.layer);
  const slider = h("input", {
    type: "range",
    min: 0,
    "aria-label": "Frame",
    oninput: () => seek(slider.valueAsNumber),
  });
  const caption = h("p", { class: "caption" });
  const advice = h("p", { class: "advice" });
  const seek = (/** @type {number} */ time) =>
    !client.isGenerating && tree.path[time] && tree.select(tree.path[time]);
  const play = () => {
    if (tree.current && !client.isGenerating)
      Promise.resolve(screen.requestPointerLock()).catch(() => {});
    return client.play(screen);
  };
  const remove = async () => {
    const node = tree.current;
    if (!node || client.isGenerating) return;
    const words = h(
      "p",
      {},
      `Frame ${node.time} and all the frames that follow from it will be deleted.`,
    );
    if (await confirmDialog("Delete from here?", words, "Delete", true)) tree.remove(node);
  };
  /** @type {[key: string, label: string, action: () => unknown, kind?: string][]} */
  const actions = [
    ["p", "Play", play, "primary"],
    ["m", "Let it play", () => client.play(null)],
    ["b", `Branch ×${ALTERNATIVES}`, () => client.branch(ALTERNATIVES)],
    ["x", "Delete", remove],
  ];
  const stop = keyButton("Esc", "Stop", () => client.stop(), "danger");
  const idleTools = h(
    "fieldset",
    { class: "tools" },
    actions.map((action) => keyButton(...action)),
    filePicker("Paste a picture", "image/*", ([file]) => pasteTool.open(file)),
  );
  addShortcuts(signal, [
    ...actions.map(([key, label, action]) => /** @type {Shortcut} */ ([[key], label, action])),
    [["Escape"], "Stop", () => (client.stop(), pasteTool.close())],
    [["ArrowLeft"], "Previous frame", () => seek((tree.current?.time ?? 0) - 1)],
    [["ArrowRight"], "Next frame", () => seek((tree.current?.time ?? 0) + 1)],
  ]);
  // While the pointer is locked, the browser keeps Escape to itself.
  document.addEventListener(
    "pointerlockchange",
    () => document.pointerLockElement || client.stop(),
    { signal },
  );

  const render = () => {
    const { current, path } = tree;
    idleTools.disabled = client.isGenerating || !current;
    slider.disabled = client.isGenerating;
    stop.hidden = !client.isGenerating;
    screen.toggleAttribute("data-drawing", client.isGenerating);
    if (client.isGenerating) pasteTool.close();
    else document.exitPointerLock();
    slider.max = String(path.length - 1);
    slider.value = screen.dataset.frame = String(current?.time);
    paint(picture, current?.rgb ?? "");
    const other = current && otherModel(current, client.name);
    fill(
      caption,
      current && [
        h("strong", {}, `Frame ${current.time}`),
        h("span", { class: "chip" }, other ? `drawn by ${other}` : current.origin),
        describeInput(current.input, info),
      ],
    );
  };
  for (const source of [tree, client]) source.addEventListener("change", render, { signal });
  render();
  const keys = info.keys.map((key) => h("kbd", {}, key));
  fill(
    advice,
    "Steer with the mouse, the arrow keys or a gamepad. ",
    keys.length > 0 && ["The model knows these keys: ", keys],
  );
  const parts = [
    screen,
    slider,
    caption,
    h("div", { class: "tools" }, idleTools, stop),
    pasteTool.tools,
    settings(client),
    advice,
  ];
  return h("section", { class: "card dream-stage", "aria-label": "Screen" }, parts);
}

/**
 * @param {DreamInput} input
 * @param {ModelInfo} info
 */
function describeInput({ held, mouse, axes }, info) {
  const numbers = [...mouse, ...axes].map((value, index) => {
    const name = ["right", "down", ...info.axes][index];
    return value !== 0 && h("span", {}, `${name} ${format.significant(value)}`);
  });
  return [held.map((key) => h("kbd", {}, key)), numbers];
}

/** @param {ModelClient} client */
function settings(client) {
  /** @type {(label: string, name: "temperature" | "context", range: Record<string, number | string>) => HTMLElement} */
  const setting = (label, name, range) => {
    const onchange = () => input.reportValidity() && (client[name] = input.valueAsNumber);
    const input = h("input", {
      type: "number",
      required: true,
      value: client[name],
      ...range,
      onchange,
    });
    return h("label", {}, label, input);
  };
  return h(
    "div",
    { class: "tools" },
    setting("Temperature", "temperature", { min: 0, max: 2, step: "any" }),
    setting("Context", "context", { min: 1, max: client.info.context }),
  );
}

/** @param {ModelClient} client */
function fileTools(client) {
  const { run, tree, info } = client;
  const name = run.replaceAll("/", "-");
  /** @param {File[]} files */
  const beginWith = async (files) => {
    files.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    const images = await Promise.all(files.map(loadImage));
    await client.addFrames(
      null,
      images.map((image) => ({
        rgb: readRgb(drawImage(frameCanvas(info.size), image)),
        input: IDLE,
      })),
      "real",
    );
  };
  const save = () => saveTree(run, tree, info);
  const exportVideo = async () => {
    if (!tree.current) return toast("There is no frame yet.");
    const frames = tree.path.map(({ rgb, input }) => ({ rgb, input }));
    const { size, rate, stride } = info;
    download(await (await postRaw("video", { size, rate, stride, frames })).blob(), `${name}.mp4`);
  };
  const anyClip = () => client.beginWithClip(Math.floor(Math.random() * info.clips));
  return h(
    "fieldset",
    { class: "tools" },
    info.clips > 0 && h("button", { onclick: anyClip }, "Another start"),
    filePicker("Start from images", "image/*", beginWith, true),
    filePicker("Open", ".json", ([file]) => client.open(file)),
    h("button", { onclick: save }, "Save"),
    h("button", { onclick: exportVideo }, "Export video"),
  );
}

/**
 * @param {string} label
 * @param {string} accept
 * @param {(files: File[]) => unknown} onFiles
 */
function filePicker(label, accept, onFiles, multiple = false) {
  const onchange = () => {
    const files = [...(input.files ?? [])];
    // Clearing it means that the same file can be chosen again.
    input.value = "";
    if (files.length > 0) onFiles(files);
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
