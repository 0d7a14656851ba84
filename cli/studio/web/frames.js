// An episode's pictures. The server decodes them by number, as a browser's own seeking is by time
// and may land on a neighbour. They come in strips, one above another.

import { address, request } from "./api.js";

const STRIP = 8;
const STRIPS_AHEAD = 2;
const MOST_STRIPS = 8;

export class Frames {
  /** @type {Map<number, Promise<ImageBitmap>>} By first step; the last used is last. */
  #strips = new Map();

  /**
   * @param {string} place
   * @param {Episode} episode
   * @param {AbortSignal} signal
   */
  constructor(place, episode, signal) {
    this.place = place;
    this.episode = episode;
    this.signal = signal;
  }

  /** @param {number} step */
  async picture(step) {
    const first = step - (step % STRIP);
    const strip = await this.#strip(first);
    const [width, height] = [strip.width, strip.height / this.#count(first)];
    return { strip, top: (step - first) * height, width, height };
  }

  /** @param {number} step */
  fetchAhead(step) {
    for (let ahead = 1; ahead <= STRIPS_AHEAD; ahead++) {
      const first = step - (step % STRIP) + ahead * STRIP;
      if (first < this.episode.steps) this.#strip(first);
    }
  }

  /** @param {number} first */
  #count(first) {
    return Math.min(STRIP, this.episode.steps - first);
  }

  /** @param {number} first */
  #strip(first) {
    const strip = this.#strips.get(first) ?? this.#fetch(first);
    this.#strips.delete(first);
    this.#strips.set(first, strip);
    if (this.#strips.size > MOST_STRIPS) this.#strips.delete([...this.#strips.keys()][0]);
    return strip;
  }

  /** @param {number} first */
  #fetch(first) {
    const { episode_id: id, footage } = this.episode;
    const query = { in: this.place, id, footage, first, count: this.#count(first) };
    const strip = request(address("frames", query), { signal: this.signal })
      .then((response) => response.blob())
      .then((png) => createImageBitmap(png));
    strip.catch(() => this.#strips.delete(first));
    return strip;
  }
}
