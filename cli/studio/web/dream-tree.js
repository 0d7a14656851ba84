// Frames that follow from one another, and the file that keeps them.

const FORMAT = "playtrace-dream";
const VERSION = 1;

/** It says "change" when a frame is added, removed or chosen. */
export class Tree extends EventTarget {
  /** @type {DreamNode[]} Each begins a tree of its own. */
  roots = [];
  /** @type {DreamNode | null} */
  current = null;
  /** @type {DreamNode[]} From a root, through the current one, to a leaf. */
  path = [];
  isSaved = true;

  /**
   * Adds frames one after another, and returns the last.
   * @param {DreamNode | null} parent
   * @param {DreamFrame[]} frames
   * @param {DreamNode["origin"]} origin
   */
  grow(parent, frames, origin) {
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
  choose(node) {
    this.current = node;
    const leaf = node && this.path[node.time] === node ? this.path[this.path.length - 1] : node;
    this.path = leaf ? lineage(run(leaf).at(-1) ?? leaf) : [];
    this.dispatchEvent(new Event("change"));
  }

  /**
   * With all that follows from it.
   * @param {DreamNode} node
   */
  remove(node) {
    const siblings = node.parent?.children ?? this.roots;
    siblings.splice(siblings.indexOf(node), 1);
    [this.path, this.isSaved] = [[], false];
    this.choose(node.parent ?? this.roots[0] ?? null);
  }

  /** Each run of frames, before those that leave it, with how many forks lead to it. */
  branches() {
    /** @type {{ nodes: DreamNode[], depth: number }[]} */
    const found = [];
    const waiting = this.roots.map((first) => ({ first, depth: 0 })).reverse();
    for (let next; (next = waiting.pop());) {
      const { first, depth } = next;
      const nodes = run(first);
      found.push({ nodes, depth });
      const forks = nodes.flatMap((node) => node.children.slice(1));
      waiting.push(...forks.reverse().map((fork) => ({ first: fork, depth: depth + 1 })));
    }
    return found;
  }

  nodes() {
    return this.branches().flatMap(({ nodes }) => nodes);
  }

  /** @param {About} about */
  toText({ tokenizer, side }) {
    const nodes = this.nodes();
    const places = new Map(nodes.map((node, at) => [node, at]));
    const placeOf = (/** @type {DreamNode | null} */ node) => node && places.get(node);
    const frames = nodes.map(({ parent, origin, drawn_by, input, tokens, rgb }) => ({
      parent: placeOf(parent),
      origin,
      drawn_by,
      input,
      tokens,
      rgb,
    }));
    const header = { format: FORMAT, version: VERSION, tokenizer, side };
    return JSON.stringify({ ...header, current: placeOf(this.current), frames });
  }

  /**
   * Beside whatever it has.
   * @param {SavedDream} saved
   */
  add({ frames, current }) {
    /** @type {(DreamNode | null)[]} */
    const nodes = [];
    const wasSaved = this.isSaved;
    for (const frame of frames)
      nodes.push(this.grow(nodes[frame.parent ?? -1] ?? null, [frame], frame.origin));
    this.isSaved = wasSaved;
    this.choose(nodes[current ?? 0] ?? this.current);
  }
}

/**
 * The model that drew a frame, if that is another than `own`.
 * @param {DreamNode} node
 * @param {string} own
 */
export function otherModel({ origin, drawn_by = "an unknown model" }, own) {
  return origin === "drawn" && drawn_by !== own ? String(drawn_by) : null;
}

/**
 * It and the frames that led to it, oldest first.
 * @param {DreamNode} node
 */
export function lineage(node, most = Infinity) {
  const nodes = [node];
  for (let at = node.parent; at && nodes.length < most; at = at.parent) nodes.push(at);
  return nodes.reverse();
}

/**
 * It, and each first child in turn.
 * @param {DreamNode} node
 */
function run(node) {
  const nodes = [node];
  for (let at = node.children[0]; at; at = at.children[0]) nodes.push(at);
  return nodes;
}

/**
 * @param {File} file
 * @param {number} side
 * @returns {Promise<SavedDream>}
 */
export async function readSaved(file, side) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { 255: "utf-16le", 254: "utf-16be" }[bytes[0]];
  const saved = await Promise.resolve(new TextDecoder(encoding).decode(bytes))
    .then(JSON.parse)
    .catch(() => null);
  const damaged = new Error(`${file.name} is damaged, or is no saved tree. Choose another file.`);
  if (saved?.format !== FORMAT) throw damaged;
  if (saved.version > VERSION) throw new Error(`${file.name} is too new. Upgrade playtrace.`);
  if (saved.side !== side) {
    throw new Error(
      `${file.name} has pictures of ${saved.side} pixels, and this model of ${side}. Open it with its own run.`,
    );
  }
  /** @type {(frame: SavedDream["frames"][number] | null, at: number) => boolean} */
  const isSound = (frame, at) =>
    typeof frame?.rgb === "string" &&
    frame.rgb.length === 4 * side * side &&
    /^[A-Za-z0-9+/]*$/.test(frame.rgb) &&
    (frame.parent ?? -1) < at &&
    [frame.tokens, frame.input?.held, frame.input?.mouse, frame.input?.axes].every(Array.isArray);
  if (!Array.isArray(saved.frames) || !saved.frames.every(isSound)) throw damaged;
  return saved;
}
