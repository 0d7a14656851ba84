// Lets the user place a picture on the screen, and paste it into the newest frames as a new branch.

import { context2d, h } from "../../lib/dom.js";
import { drawImage, frameCanvas, loadImage, paint, readRgb } from "./canvas.js";
import { ancestry } from "./tree.js";

/** @import { ModelClient } from "./client.js" */

/** WHAM's authors found that pasting into five frames is enough. */
const DEFAULT_FRAMES = 5;
const NUDGES = new Map([
  ["ArrowLeft", [-0.02, 0]],
  ["ArrowRight", [0.02, 0]],
  ["ArrowUp", [0, -0.02]],
  ["ArrowDown", [0, 0.02]],
]);

export class PasteTool {
  /** @type {ImageBitmap | null} */
  #image = null;
  #centre = [0.5, 0.45];
  #size = h("input", { type: "range", min: 5, max: 100, value: 25, oninput: () => this.#draw() });

  /** @param {ModelClient} client */
  constructor(client) {
    this.client = client;
    const { size, context } = client.info;
    this.layer = frameCanvas(size);
    Object.assign(this.layer, {
      className: "layer",
      hidden: true,
      tabIndex: 0,
      ariaLabel: "Picture to paste",
    });
    this.layer.addEventListener("pointerdown", (event) => this.#drag(event));
    this.layer.addEventListener("pointermove", (event) => this.#drag(event));
    this.layer.addEventListener("keydown", (event) => this.#nudge(event));
    const value = Math.min(DEFAULT_FRAMES, context);
    const count = h("input", { type: "number", min: 1, max: context, value, required: true });
    this.tools = h(
      "div",
      { class: "tools", hidden: true },
      h("label", {}, "Size", this.#size),
      h("label", {}, "Frames", count),
      h(
        "button",
        {
          class: "primary",
          onclick: () => count.reportValidity() && this.#paste(count.valueAsNumber),
        },
        "Paste",
      ),
      h("button", { onclick: () => this.close() }, "Cancel"),
    );
  }

  /** @param {File} file */
  async open(file) {
    this.#image = await loadImage(file);
    this.layer.hidden = this.tools.hidden = false;
    this.layer.focus();
    this.#draw();
  }

  close() {
    this.layer.hidden = this.tools.hidden = true;
  }

  /** @param {PointerEvent} event */
  #drag({ buttons, offsetX, offsetY }) {
    if (!buttons) return;
    this.#centre = [offsetX / this.layer.clientWidth, offsetY / this.layer.clientHeight];
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #nudge(event) {
    const by = NUDGES.get(event.key);
    if (!by) return;
    event.preventDefault();
    event.stopPropagation();
    this.#centre = this.#centre.map((centre, axis) => centre + by[axis]);
    this.#draw();
  }

  #draw() {
    context2d(this.layer).clearRect(0, 0, this.layer.width, this.layer.height);
    this.#drawOn(this.layer);
  }

  /** @param {HTMLCanvasElement} canvas */
  #drawOn(canvas) {
    if (!this.#image) return canvas;
    // The image keeps its shape, and at 100% it just fits in the frame.
    const shares = [this.#image.width / canvas.width, this.#image.height / canvas.height];
    const scale = this.#size.valueAsNumber / 100 / Math.max(...shares);
    const sides = shares.map((share) => share * scale);
    return drawImage(canvas, this.#image, [
      ...this.#centre.map((centre, axis) => centre - sides[axis] / 2),
      ...sides,
    ]);
  }

  /** @param {number} count */
  async #paste(count) {
    const { tree, info } = this.client;
    if (!tree.current) return;
    const nodes = ancestry(tree.current, count);
    const edited = nodes.map(({ rgb, input }) => ({
      input,
      rgb: readRgb(this.#drawOn(paint(frameCanvas(info.size), rgb))),
    }));
    await this.client.addFrames(nodes[0].parent, edited, "edited");
    this.close();
  }
}
