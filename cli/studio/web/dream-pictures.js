// A world model's pictures are squares of RGB in base64.

import { contextOf, h } from "./dom.js";

/**
 * @param {HTMLCanvasElement} canvas Of the picture's own size.
 * @param {string} rgb
 */
export function paint(canvas, rgb) {
  const [bytes, image] = [atob(rgb), new ImageData(canvas.width, canvas.height)];
  image.data.fill(255);
  for (let at = 0; at < bytes.length; at++)
    image.data[at + Math.floor(at / 3)] = bytes.charCodeAt(at);
  contextOf(canvas).putImageData(image, 0, 0);
  return canvas;
}

/** @param {number} side */
export function square(side) {
  return h("canvas", { width: side, height: side });
}

/** @param {HTMLCanvasElement} canvas */
export function rgbOf(canvas) {
  const { data } = contextOf(canvas).getImageData(0, 0, canvas.width, canvas.height);
  const bytes = data.filter((_, at) => at % 4 < 3);
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {ImageBitmap} image
 * @param {number[]} box Its left, top, width and height, as fractions.
 */
export function stamp(canvas, image, box = [0, 0, 1, 1]) {
  const [context, [left, top, width, height]] = [
    contextOf(canvas),
    box.map((it) => it * canvas.width),
  ];
  context.imageSmoothingQuality = "high";
  context.drawImage(image, left, top, width, height);
  return canvas;
}

/** @param {File} file */
export function imageOf(file) {
  return createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is damaged, or is no picture. Choose a PNG or JPEG.`);
  });
}
