// A picture to move over the screen, and to paste into the newest frames as a branch of their own.

import { h } from "./dom.js";
import { imageOf, paint, rgbOf, square, stamp } from "./dream-pictures.js";
import { lineage } from "./dream-tree.js";

/** @import { Dreamer } from "./dream-model.js" */

/** WHAM's authors found that five are enough. */
const USUAL_FRAMES = 5;
const NUDGES = new Map([
  ["ArrowLeft", [-0.02, 0]],
  ["ArrowRight", [0.02, 0]],
  ["ArrowUp", [0, -0.02]],
  ["ArrowDown", [0, 0.02]],
]);

export class Paster {
  /** @type {ImageBitmap | null} */
  #image = null;
  #centre = [0.5, 0.45];
  #size = h("input", { type: "range", min: 5, max: 100, value: 25, oninput: () => this.#draw() });

  /** @param {Dreamer} dreamer */
  constructor(dreamer) {
    this.dreamer = dreamer;
    const { side, context } = dreamer.about;
    this.layer = square(side);
    Object.assign(this.layer, {
      className: "layer",
      hidden: true,
      tabIndex: 0,
      ariaLabel: "Picture to paste",
    });
    this.layer.addEventListener("pointerdown", (event) => this.#drag(event));
    this.layer.addEventListener("pointermove", (event) => this.#drag(event));
    this.layer.addEventListener("keydown", (event) => this.#nudge(event));
    const value = Math.min(USUAL_FRAMES, context);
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
    this.#image = await imageOf(file);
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
    this.#centre = this.#centre.map((at, axis) => at + by[axis]);
    this.#draw();
  }

  #draw() {
    // Setting its size clears it.
    this.layer.width = this.layer.height;
    this.#stampOn(this.layer);
  }

  /** @param {HTMLCanvasElement} canvas */
  #stampOn(canvas) {
    if (!this.#image) return canvas;
    const { width, height } = this.#image;
    const sides = [width, height].map(
      (side) => (this.#size.valueAsNumber / 100) * (side / Math.max(width, height)),
    );
    return stamp(canvas, this.#image, [
      ...this.#centre.map((at, axis) => at - sides[axis] / 2),
      ...sides,
    ]);
  }

  /** @param {number} count */
  async #paste(count) {
    const { tree, about } = this.dreamer;
    if (!tree.current) return;
    const nodes = lineage(tree.current, count);
    const edited = nodes.map(({ rgb, input }) => ({
      input,
      rgb: rgbOf(this.#stampOn(paint(square(about.side), rgb))),
    }));
    await this.dreamer.show(nodes[0].parent, edited, "edited");
    this.close();
  }
}
