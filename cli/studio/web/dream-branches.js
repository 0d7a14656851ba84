// The tree as rows of frames, each beneath the one that it leaves.

import { h } from "./dom.js";
import { paint, square } from "./dream-pictures.js";
import { otherModel } from "./dream-tree.js";
import { counted } from "./format.js";

/** @import { Tree } from "./dream-tree.js" */

const MOST_SHOWN = 10;
const DEEPEST_INDENT = 6;
/** @type {WeakMap<DreamNode, HTMLCanvasElement>} */
const thumbnails = new WeakMap();

/**
 * @param {Tree} tree
 * @param {number} side
 * @param {string} model The one that draws now. The frames of any other are marked.
 */
export function branchRows(tree, side, model) {
  return tree.branches().map(({ nodes, depth }) => {
    const [{ parent }] = nodes;
    const shown = spread(nodes, tree.current).map((node) => {
      const picture = thumbnails.get(node) ?? paint(square(side), node.rgb);
      thumbnails.set(node, picture);
      const attributes = {
        class: otherModel(node, model) ? "foreign" : node.origin,
        "aria-label": `Frame ${node.time}, ${node.origin}`,
        "aria-current": node === tree.current && "true",
        onclick: () => tree.choose(node),
      };
      return h("button", attributes, picture, h("span", {}, node.time));
    });
    const title = `${parent ? `From frame ${parent.time}` : "Start"} · ${counted(nodes.length, "frame")}`;
    const others = new Set(nodes.flatMap((node) => otherModel(node, model) ?? []));
    const indent = { "margin-left": `${18 * Math.min(depth, DEEPEST_INDENT)}px` };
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
 * Evenly, with both ends and the current one.
 * @param {DreamNode[]} nodes
 * @param {DreamNode | null} current
 */
function spread(nodes, current) {
  const every = Math.ceil(nodes.length / MOST_SHOWN);
  return nodes.filter(
    (node, at) => at % every === 0 || at === nodes.length - 1 || node === current,
  );
}
