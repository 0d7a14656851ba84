// Keeps the answer to a request about a corpus up to date, whichever tab or program changes it.

import { get } from "../../lib/api.js";

/** The window fires this with the corpus's version as the detail, each time that it is read. */
export const VERSION_READ = "playtrace-version-read";

/** @template {{version: string}} Data */
export class LiveData {
  /** @type {Data | null} */
  #data = null;
  /** @type {((data: Data) => void) | null} */
  #draw = null;
  #requests = 0;
  #shownRequest = 0;

  /**
   * @param {string} route
   * @param {string} folder
   * @param {AbortSignal} signal
   * @param {Query} query
   */
  constructor(route, folder, signal, query = {}) {
    this.route = route;
    this.query = { ...query, in: folder };
    this.signal = signal;
  }

  get data() {
    if (!this.#data) throw new Error(`${this.route} has not been loaded`);
    return this.#data;
  }

  /** The request is never aborted, since edits that are queued need the revisions that it brings. */
  async reload() {
    const request = ++this.#requests;
    /** @type {Data} */
    const data = await get(this.route, this.query);
    // Responses can overtake each other.
    if (request > this.#shownRequest) {
      this.#shownRequest = request;
      this.#data = data;
      if (!this.signal.aborted) this.#draw?.(data);
    }
    return this.data;
  }

  /**
   * Calls `draw` now, and after every reload. Reloads whenever the corpus has changed.
   * @param {(data: Data) => void} draw
   */
  follow(draw) {
    this.#draw = draw;
    draw(this.data);
    let isReloading = false;
    const reloadIfStale = async (/** @type {Event} */ event) => {
      if (isReloading || /** @type {CustomEvent} */ (event).detail === this.data.version) return;
      isReloading = true;
      // After a failure the data is still stale, so the next event tries again.
      await this.reload().catch(() => null);
      isReloading = false;
    };
    addEventListener(VERSION_READ, reloadIfStale, { signal: this.signal });
  }
}
