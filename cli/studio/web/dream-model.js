// Asking a world model for frames, which go into a tree.

import { Conflict, post } from "./api.js";
import { Hands } from "./dream-hands.js";
import { lineage, readSaved } from "./dream-tree.js";

/** @import { Tree } from "./dream-tree.js" */

const SEEN_AT_A_TIME = 64;
/** A saved tree is one string, and Chromium's can have 2²⁹ characters. */
const MOST_CHARACTERS = 500e6;

/** It says "change" when it begins or stops drawing. */
export class Dreamer extends EventTarget {
  /** @type {AbortController | null} While it draws. */
  #drawing = null;

  /**
   * @param {string} run
   * @param {About} about
   * @param {Tree} tree
   * @param {AbortSignal} signal
   */
  constructor(run, about, tree, signal) {
    super();
    this.run = run;
    this.about = about;
    this.tree = tree;
    this.temperature = about.temperature;
    this.context = about.context;
    /** What the frames that it draws are marked with. */
    this.name = `${run} at step ${about.step} (${about.weights.slice(0, 6)})`;
    this.frameRate = about.rate / about.stride;
    signal.addEventListener("abort", () => this.stop());
  }

  get isDrawing() {
    return this.#drawing !== null;
  }

  stop() {
    this.#drawing?.abort();
  }

  /** @param {number} index */
  async beginWithClip(index) {
    this.#add(null, await this.#ask({ ask: "clip", index }), "real");
  }

  /**
   * @param {string} corpus
   * @param {string} id
   * @param {number} step
   */
  async beginInCorpus(corpus, id, step) {
    const { context, side, axes } = this.about;
    const asked = { in: corpus, id, step, context, side, axes, frame_rate: this.frameRate };
    await this.show(null, await post("prompt", asked), "real");
  }

  /**
   * Adds pictures that the model did not draw.
   * @param {DreamNode | null} parent
   * @param {Omit<DreamFrame, "tokens">[]} frames
   * @param {DreamNode["origin"]} origin
   */
  async show(parent, frames, origin) {
    this.#add(parent, await this.#see(frames), origin);
  }

  /** @param {File} file */
  async open(file) {
    const saved = await readSaved(file, this.about.side);
    if (saved.tokenizer !== this.about.tokenizer) await this.retokenize(saved.frames);
    this.#expectRoom(saved.frames.length);
    this.tree.add(saved);
  }

  /**
   * Replaces the tokens that another tokenizer gave to some frames.
   * @param {DreamFrame[]} frames
   */
  async retokenize(frames) {
    (await this.#see(frames)).forEach(({ tokens }, at) => (frames[at].tokens = tokens));
  }

  /**
   * Until it is stopped, at the game's own pace or as fast as the model is.
   * @param {HTMLElement | null} screen With none, the model plays by itself.
   */
  play(screen) {
    return this.#draw(async (from, signal) => {
      const hands = screen && new Hands(this.about, screen, signal);
      for (let node = from, due = performance.now(); !signal.aborted;) {
        node = await this.#next(node, hands?.take() ?? null);
        due = Math.max(due + 1000 / this.frameRate, performance.now());
        await new Promise((wake) => setTimeout(wake, due - performance.now()));
      }
    });
  }

  /**
   * Alternatives from the current frame, in each of which the model plays for a second.
   * @param {number} count
   */
  branch(count) {
    return this.#draw(async (from, signal) => {
      for (let made = 0; made < count; made++) {
        let node = from;
        while (node.time - from.time < this.frameRate && !signal.aborted)
          node = await this.#next(node, null);
      }
    });
  }

  /** @param {(from: DreamNode, signal: AbortSignal) => Promise<void>} work */
  async #draw(work) {
    if (this.#drawing || !this.tree.current) return;
    const drawing = (this.#drawing = new AbortController());
    this.dispatchEvent(new Event("change"));
    try {
      await work(this.tree.current, drawing.signal);
    } finally {
      drawing.abort();
      this.#drawing = null;
      this.dispatchEvent(new Event("change"));
    }
  }

  /**
   * @param {DreamNode} node
   * @param {DreamInput | null} input
   */
  async #next(node, input) {
    const frames = lineage(node, this.context).map(({ tokens, input }) => ({ tokens, input }));
    const [seed] = crypto.getRandomValues(new Uint32Array(1));
    const asked = { ask: "next", frames, input, seed, temperature: this.temperature };
    /** @type {DreamFrame} */
    const frame = await this.#ask(asked);
    return this.#add(node, [{ ...frame, drawn_by: this.name }], "drawn") ?? node;
  }

  /** @param {Omit<DreamFrame, "tokens">[]} frames */
  async #see(frames) {
    /** @type {DreamFrame[]} */
    const seen = [];
    for (let first = 0; first < frames.length; first += SEEN_AT_A_TIME) {
      const some = frames
        .slice(first, first + SEEN_AT_A_TIME)
        .map(({ rgb, input }) => ({ rgb, input }));
      seen.push(.../** @type {DreamFrame[]} */ (await this.#ask({ ask: "see", frames: some })));
    }
    return seen;
  }

  /**
   * @template Answer
   * @param {object} question
   * @returns {Promise<Answer>}
   */
  async #ask(question) {
    try {
      return await post("dream", { in: this.run, weights: this.about.weights, ...question });
    } catch (error) {
      // The view is made again for the new weights, and keeps its tree.
      if (error instanceof Conflict) dispatchEvent(new HashChangeEvent("hashchange"));
      throw error;
    }
  }

  /**
   * Refuses frames that could not be saved.
   * @param {number} more
   */
  #expectRoom(more) {
    // Its pixels in base 64, its tokens, and its input.
    const ofFrame = 4.1 * this.about.side ** 2 + 400;
    const count = this.tree.branches().reduce((sum, { nodes }) => sum + nodes.length, more);
    if (count * ofFrame > MOST_CHARACTERS)
      throw new Error("A tree can hold no more frames. Save it, and delete a branch.");
  }

  /** @type {Tree["grow"]} */
  #add(parent, frames, origin) {
    this.#expectRoom(frames.length);
    const last = this.tree.grow(parent, frames, origin);
    this.tree.choose(last);
    return last;
  }
}
