// Draws the tree of frames as a row for each branch, beneath the branch that it forks from.

import { h } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { frameCanvas, paint } from "./canvas.js";
import { otherModel } from "./tree.js";

/** @import { Tree } from "./tree.js" */

const MAX_SHOWN = 10;
const MAX_INDENT = 6;
/** @type {WeakMap<DreamNode, HTMLCanvasElement>} */
const thumbnails = new WeakMap();

/**
 * @param {Tree} tree
 * @param {string} size
 * @param {string} model The current model. The frames of any other model are marked.
 */
export function branchRows(tree, size, model) {
  return tree.branches().map(({ nodes, depth }) => {
    const [{ parent }] = nodes;
    const shown = sample(nodes, tree.current).map((node) => {
      const picture = thumbnails.get(node) ?? paint(frameCanvas(size), node.rgb);
      thumbnails.set(node, picture);
      const attributes = {
        class: otherModel(node, model) ? "foreign" : node.origin,
        "aria-label": `Frame ${node.time}, ${node.origin}`,
        "aria-current": node === tree.current && "true",
        onclick: () => tree.select(node),
      };
      return h("button", attributes, picture, h("span", {}, node.time));
    });
    const title = `${parent ? `From frame ${parent.time}` : "Start"} · ${plural(nodes.length, "frame")}`;
    const others = new Set(nodes.flatMap((node) => otherModel(node, model) ?? []));
    const indent = { "margin-left": `${18 * Math.min(depth, MAX_INDENT)}px` };
    const isOnPath = tree.path[nodes[0].time] === nodes[0];
    return h(
      "li",
      { class: isOnPath && "chosen", style: indent },
      h("p", {}, title),
      others.size > 0 && h("small", {}, `Marked frames were drawn by ${[...others].join(", ")}`),
      h("div", {}, shown),
    );
  });
}

/**
 * Picks evenly spaced frames, along with the first, the last and the current one.
 * @param {DreamNode[]} nodes
 * @param {DreamNode | null} current
 */
function sample(nodes, current) {
  const every = Math.ceil(nodes.length / MAX_SHOWN);
  return nodes.filter(
    (node, index) => index % every === 0 || index === nodes.length - 1 || node === current,
  );
}
