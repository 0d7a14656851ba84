// The client of a world model, which generates frames and adds them to a tree.

import { Conflict, post } from "../../lib/api.js";
import { countPixels } from "../../lib/size.js";
import { InputCapture } from "./input.js";
import { ancestry, readSaved } from "./tree.js";

/** @import { Tree } from "./tree.js" */

const TOKENIZE_BATCH = 64;
/** A saved tree is one string, and Chromium limits a string to 2²⁹ characters. */
const MAX_CHARACTERS = 500e6;

/** The client fires `change` when it starts or stops generating. */
export class ModelClient extends EventTarget {
  /** @type {AbortController | null} This is set while the model generates. */
  #generating = null;

  /**
   * @param {string} run
   * @param {ModelInfo} info
   * @param {Tree} tree
   * @param {AbortSignal} signal
   */
  constructor(run, info, tree, signal) {
    super();
    this.run = run;
    this.info = info;
    this.tree = tree;
    this.temperature = info.temperature;
    this.context = info.context;
    /** Each generated frame is marked with this name. */
    this.name = `${run} at step ${info.step} (${info.weights.slice(0, 6)})`;
    this.frameRate = info.rate / info.stride;
    signal.addEventListener("abort", () => this.stop());
  }

  get isGenerating() {
    return this.#generating !== null;
  }

  stop() {
    this.#generating?.abort();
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
    const { context, size, axes } = this.info;
    const request = { in: corpus, id, step, context, size, axes, frame_rate: this.frameRate };
    await this.addFrames(null, await post("prompt", request), "real");
  }

  /**
   * Tokenizes frames that the model did not generate, and adds them to the tree.
   * @param {DreamNode | null} parent
   * @param {Omit<DreamFrame, "tokens">[]} frames
   * @param {DreamNode["origin"]} origin
   */
  async addFrames(parent, frames, origin) {
    this.#add(parent, await this.#tokenize(frames), origin);
  }

  /** @param {File} file */
  async open(file) {
    const saved = await readSaved(file, this.info.size);
    if (saved.tokenizer !== this.info.tokenizer) await this.retokenize(saved.frames);
    this.#checkRoom(saved.frames.length);
    this.tree.add(saved);
  }

  /**
   * Replaces the tokens that another tokenizer gave to some frames.
   * @param {DreamFrame[]} frames
   */
  async retokenize(frames) {
    (await this.#tokenize(frames)).forEach(({ tokens }, index) => (frames[index].tokens = tokens));
  }

  /**
   * Generates frames until stopped, at the game's frame rate or as fast as the model can.
   * @param {HTMLElement | null} screen Without one, the model chooses the input itself.
   */
  play(screen) {
    return this.#generate(async (from, signal) => {
      const capture = screen && new InputCapture(this.info, screen, signal);
      for (let node = from, due = performance.now(); !signal.aborted;) {
        node = await this.#next(node, capture?.take() ?? null);
        due = Math.max(due + 1000 / this.frameRate, performance.now());
        await new Promise((resolve) => setTimeout(resolve, due - performance.now()));
      }
    });
  }

  /**
   * Makes branches from the current frame, in each of which the model plays for a second.
   * @param {number} count
   */
  branch(count) {
    return this.#generate(async (from, signal) => {
      for (let made = 0; made < count; made++) {
        let node = from;
        while (node.time - from.time < this.frameRate && !signal.aborted)
          node = await this.#next(node, null);
      }
    });
  }

  /** @param {(from: DreamNode, signal: AbortSignal) => Promise<void>} work */
  async #generate(work) {
    if (this.#generating || !this.tree.current) return;
    const generating = (this.#generating = new AbortController());
    this.dispatchEvent(new Event("change"));
    try {
      await work(this.tree.current, generating.signal);
    } finally {
      generating.abort();
      this.#generating = null;
      this.dispatchEvent(new Event("change"));
    }
  }

  /**
   * @param {DreamNode} node
   * @param {DreamInput | null} input
   */
  async #next(node, input) {
    const frames = ancestry(node, this.context).map(({ tokens, input, rgb }, index, all) =>
      index === all.length - 1 ? { tokens, input, rgb } : { tokens, input },
    );
    const [seed] = crypto.getRandomValues(new Uint32Array(1));
    const request = { ask: "next", frames, input, seed, temperature: this.temperature };
    /** @type {DreamFrame} */
    const frame = await this.#ask(request);
    return this.#add(node, [{ ...frame, drawn_by: this.name }], "drawn") ?? node;
  }

  /** @param {Omit<DreamFrame, "tokens">[]} frames */
  async #tokenize(frames) {
    /** @type {DreamFrame[]} */
    const tokenized = [];
    for (let first = 0; first < frames.length; first += TOKENIZE_BATCH) {
      const batch = frames
        .slice(first, first + TOKENIZE_BATCH)
        .map(({ rgb, input }) => ({ rgb, input }));
      tokenized.push(
        .../** @type {DreamFrame[]} */ (await this.#ask({ ask: "see", frames: batch })),
      );
    }
    return tokenized;
  }

  /**
   * @template Answer
   * @param {object} question
   * @returns {Promise<Answer>}
   */
  async #ask(question) {
    try {
      return await post("dream", { in: this.run, weights: this.info.weights, ...question });
    } catch (error) {
      // The page is made again for the new weights, and keeps its tree.
      if (error instanceof Conflict) dispatchEvent(new HashChangeEvent("hashchange"));
      throw error;
    }
  }

  /**
   * Refuses frames that could not be saved.
   * @param {number} more
   */
  #checkRoom(more) {
    // A saved frame has its pixels in base64, its tokens, and its input.
    const charactersPerFrame = 4.1 * countPixels(this.info.size) + 400;
    const count = this.tree.branches().reduce((sum, { nodes }) => sum + nodes.length, more);
    if (count * charactersPerFrame > MAX_CHARACTERS)
      throw new Error("A tree can hold no more frames. Save it, and delete a branch.");
  }

  /** @type {Tree["append"]} */
  #add(parent, frames, origin) {
    this.#checkRoom(frames.length);
    const last = this.tree.append(parent, frames, origin);
    this.tree.select(last);
    return last;
  }
}
