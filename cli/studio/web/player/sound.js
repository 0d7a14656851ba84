// Plays an episode's sound along with its pictures. The pictures keep the time, and the sound starts
// again from their position whenever it has strayed from them.

import { apiUrl, request } from "../lib/api.js";

const SAMPLE_RATE = 48_000;
const BLOCK_SECONDS = 4;
const MAX_STRAY_SECONDS = 0.08;

export class Sound {
  isMuted = false;
  /** @type {AudioContext | null} A browser allows one only after the user has pressed something. */
  #context = null;
  /** @type {Map<number, AudioBuffer | null>} A block is null while it is on its way. */
  #blocks = new Map();
  /** @type {Map<number, AudioBufferSourceNode>} The blocks that are playing or are about to. */
  #sources = new Map();
  /** The time on the context's clock at which the episode's sound would have begun. */
  #origin = 0;

  /**
   * @param {string} folder
   * @param {Episode} episode
   * @param {AbortSignal} signal
   */
  constructor(folder, episode, signal) {
    this.folder = folder;
    this.episode = episode;
    this.signal = signal;
    signal.addEventListener("abort", () => this.#context?.close());
  }

  /** Call this for each picture that is shown at normal speed. @param {number} seconds */
  follow(seconds) {
    if (this.isMuted || !this.episode.has_audio) return this.stop();
    const context = (this.#context ??= new AudioContext());
    const origin = context.currentTime - seconds;
    if (Math.abs(origin - this.#origin) > MAX_STRAY_SECONDS) {
      this.stop();
      this.#origin = origin;
    }
    const current = Math.floor(seconds / BLOCK_SECONDS);
    for (const block of this.#blocks.keys())
      if (Math.abs(block - current) > 1) this.#blocks.delete(block);
    for (const block of [current, current + 1]) this.#schedule(context, block);
  }

  stop() {
    for (const source of this.#sources.values()) source.stop();
    this.#sources.clear();
  }

  /**
   * @param {AudioContext} context
   * @param {number} block
   */
  #schedule(context, block) {
    if (!this.#blocks.has(block)) this.#fetch(block);
    const buffer = this.#blocks.get(block);
    if (!buffer || this.#sources.has(block)) return;
    const source = new AudioBufferSourceNode(context, { buffer });
    const start = this.#origin + block * BLOCK_SECONDS;
    source.connect(context.destination);
    source.start(Math.max(start, context.currentTime), Math.max(context.currentTime - start, 0));
    this.#sources.set(block, source);
  }

  /** @param {number} block */
  async #fetch(block) {
    this.#blocks.set(block, null);
    const { episode_id: id, footage, rate, steps } = this.episode;
    const first = block * BLOCK_SECONDS * rate;
    const count = Math.min(BLOCK_SECONDS * rate, steps - first);
    if (count <= 0) return;
    const url = apiUrl("audio", { in: this.folder, id, footage, first, count });
    const response = await request(url, { signal: this.signal });
    const values = new Float32Array(await response.arrayBuffer());
    const length = values.length / 2;
    const buffer = new AudioBuffer({ length, numberOfChannels: 2, sampleRate: SAMPLE_RATE });
    for (const channel of [0, 1])
      buffer.copyToChannel(
        values.filter((_, index) => index % 2 === channel),
        channel,
      );
    this.#blocks.set(block, buffer);
  }
}
