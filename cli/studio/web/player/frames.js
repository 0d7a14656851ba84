// Fetches and caches an episode's frames. The server decodes them by number, because a browser
// seeks by time and may land on a neighbour. They come in strips, one frame above another.

import { apiUrl, request } from "../lib/api.js";

const STRIP_FRAMES = 8;
const STRIPS_AHEAD = 2;
const MAX_STRIPS = 8;

export class FrameCache {
  /** @type {Map<number, Promise<ImageBitmap>>} An LRU cache, keyed by a strip's first step. */
  #strips = new Map();

  /**
   * @param {string} folder
   * @param {Episode} episode
   * @param {AbortSignal} signal
   */
  constructor(folder, episode, signal) {
    this.folder = folder;
    this.episode = episode;
    this.signal = signal;
  }

  /** @param {number} step */
  async picture(step) {
    const first = step - (step % STRIP_FRAMES);
    const strip = await this.#strip(first);
    const [width, height] = [strip.width, strip.height / this.#count(first)];
    return { strip, top: (step - first) * height, width, height };
  }

  /** @param {number} step */
  prefetch(step) {
    for (let ahead = 1; ahead <= STRIPS_AHEAD; ahead++) {
      const first = step - (step % STRIP_FRAMES) + ahead * STRIP_FRAMES;
      if (first < this.episode.steps) this.#strip(first);
    }
  }

  /** @param {number} first */
  #count(first) {
    return Math.min(STRIP_FRAMES, this.episode.steps - first);
  }

  /** @param {number} first */
  #strip(first) {
    const strip = this.#strips.get(first) ?? this.#fetch(first);
    this.#strips.delete(first);
    this.#strips.set(first, strip);
    if (this.#strips.size > MAX_STRIPS) this.#strips.delete([...this.#strips.keys()][0]);
    return strip;
  }

  /** @param {number} first */
  #fetch(first) {
    const { episode_id: id, footage } = this.episode;
    const query = { in: this.folder, id, footage, first, count: this.#count(first) };
    const strip = request(apiUrl("frames", query), { signal: this.signal })
      .then((response) => response.blob())
      .then((png) => createImageBitmap(png));
    strip.catch(() => this.#strips.delete(first));
    return strip;
  }
}
