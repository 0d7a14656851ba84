// The tree of frames that follow from one another, and the file in which it is saved.

import { countPixels } from "../../lib/size.js";

const FORMAT = "playtrace-dream";
const VERSION = 2;

/** The tree fires `change` when a frame is added, removed or chosen. */
export class Tree extends EventTarget {
  /** @type {DreamNode[]} The frames that have no parent. */
  roots = [];
  /** @type {DreamNode | null} */
  current = null;
  /** @type {DreamNode[]} The frames from a root, through the current one, to a leaf. */
  path = [];
  isSaved = true;

  /**
   * Adds frames one after another, and returns the last.
   * @param {DreamNode | null} parent
   * @param {DreamFrame[]} frames
   * @param {DreamNode["origin"]} origin
   */
  append(parent, frames, origin) {
    for (const { rgb, tokens, input, drawn_by } of frames) {
      /** @type {DreamNode} */
      const node = {
        rgb,
        tokens,
        input,
        drawn_by,
        origin,
        parent,
        children: [],
        time: (parent?.time ?? -1) + 1,
      };
      (parent?.children ?? this.roots).push(node);
      parent = node;
    }
    this.isSaved = false;
    return parent;
  }

  /** @param {DreamNode | null} node */
  select(node) {
    this.current = node;
    const leaf = node && this.path[node.time] === node ? this.path[this.path.length - 1] : node;
    this.path = leaf ? ancestry(firstChildChain(leaf).at(-1) ?? leaf) : [];
    this.dispatchEvent(new Event("change"));
  }

  /**
   * Removes a frame and all its descendants.
   * @param {DreamNode} node
   */
  remove(node) {
    const siblings = node.parent?.children ?? this.roots;
    siblings.splice(siblings.indexOf(node), 1);
    this.path = [];
    this.isSaved = false;
    this.select(node.parent ?? this.roots[0] ?? null);
  }

  /** Lists the branches depth first, each with the number of forks that lead to it. */
  branches() {
    /** @type {{ nodes: DreamNode[], depth: number }[]} */
    const found = [];
    const stack = this.roots.map((first) => ({ first, depth: 0 })).reverse();
    for (let next; (next = stack.pop());) {
      const { first, depth } = next;
      const nodes = firstChildChain(first);
      found.push({ nodes, depth });
      const forks = nodes.flatMap((node) => node.children.slice(1));
      stack.push(...forks.reverse().map((fork) => ({ first: fork, depth: depth + 1 })));
    }
    return found;
  }

  nodes() {
    return this.branches().flatMap(({ nodes }) => nodes);
  }

  /** @param {ModelInfo} info */
  toText({ tokenizer, size }) {
    const nodes = this.nodes();
    const indices = new Map(nodes.map((node, index) => [node, index]));
    const indexOf = (/** @type {DreamNode | null} */ node) => node && indices.get(node);
    const frames = nodes.map(({ parent, origin, drawn_by, input, tokens, rgb }) => ({
      parent: indexOf(parent),
      origin,
      drawn_by,
      input,
      tokens,
      rgb,
    }));
    const header = { format: FORMAT, version: VERSION, tokenizer, size };
    return JSON.stringify({ ...header, current: indexOf(this.current), frames });
  }

  /**
   * Adds a saved tree beside the frames that this one has.
   * @param {SavedDream} saved
   */
  add({ frames, current }) {
    /** @type {(DreamNode | null)[]} */
    const nodes = [];
    const wasSaved = this.isSaved;
    for (const frame of frames)
      nodes.push(this.append(nodes[frame.parent ?? -1] ?? null, [frame], frame.origin));
    this.isSaved = wasSaved;
    this.select(nodes[current ?? 0] ?? this.current);
  }
}

/**
 * The name of the model that generated a frame, unless that model is `own`.
 * @param {DreamNode} node
 * @param {string} own
 */
export function otherModel({ origin, drawn_by = "an unknown model" }, own) {
  return origin === "drawn" && drawn_by !== own ? String(drawn_by) : null;
}

/**
 * A frame and its ancestors, oldest first.
 * @param {DreamNode} node
 */
export function ancestry(node, limit = Infinity) {
  const nodes = [node];
  for (let next = node.parent; next && nodes.length < limit; next = next.parent) nodes.push(next);
  return nodes.reverse();
}

/**
 * A frame, its first child, that one's first child, and so on.
 * @param {DreamNode} node
 */
function firstChildChain(node) {
  const nodes = [node];
  for (let next = node.children[0]; next; next = next.children[0]) nodes.push(next);
  return nodes;
}

/**
 * @param {File} file
 * @param {string} size
 * @returns {Promise<SavedDream>}
 */
export async function readSaved(file, size) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { 255: "utf-16le", 254: "utf-16be" }[bytes[0]];
  const saved = await Promise.resolve(new TextDecoder(encoding).decode(bytes))
    .then(JSON.parse)
    .catch(() => null);
  const damaged = new Error(`${file.name} is damaged, or is no saved tree. Choose another file.`);
  if (saved?.format !== FORMAT) throw damaged;
  if (saved.version > VERSION) throw new Error(`${file.name} is too new. Upgrade playtrace.`);
  // Version 1 has the side of a square.
  const savedSize = saved.size ?? `${saved.side}x${saved.side}`;
  if (savedSize !== size) {
    throw new Error(
      `${file.name} has pictures of ${savedSize} pixels, and this model of ${size}. Open it with its own run.`,
    );
  }
  /** @type {(frame: SavedDream["frames"][number] | null, index: number) => boolean} */
  const isValid = (frame, index) =>
    typeof frame?.rgb === "string" &&
    frame.rgb.length === 4 * countPixels(size) &&
    /^[A-Za-z0-9+/]*$/.test(frame.rgb) &&
    (frame.parent ?? -1) < index &&
    [frame.tokens, frame.input?.held, frame.input?.mouse, frame.input?.axes].every(Array.isArray);
  if (!Array.isArray(saved.frames) || !saved.frames.every(isValid)) throw damaged;
  return saved;
}
