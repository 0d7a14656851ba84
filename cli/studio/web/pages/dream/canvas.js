// Converts between canvases and a world model's frames, which are rows of RGB in base64.

import { context2d, h } from "../../lib/dom.js";
import { parseSize } from "../../lib/size.js";

/**
 * @param {HTMLCanvasElement} canvas It must have the frame's size.
 * @param {string} rgb
 */
export function paint(canvas, rgb) {
  const bytes = atob(rgb);
  const image = new ImageData(canvas.width, canvas.height);
  image.data.fill(255);
  for (let index = 0; index < bytes.length; index++)
    image.data[index + Math.floor(index / 3)] = bytes.charCodeAt(index);
  context2d(canvas).putImageData(image, 0, 0);
  return canvas;
}

/** @param {string} size As in `640x360`. */
export function frameCanvas(size) {
  const [width, height] = parseSize(size);
  return h("canvas", { width, height });
}

/** @param {HTMLCanvasElement} canvas */
export function readRgb(canvas) {
  const { data } = context2d(canvas).getImageData(0, 0, canvas.width, canvas.height);
  const bytes = data.filter((_, index) => index % 4 < 3);
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {ImageBitmap} image
 * @param {number[]} box The left, top, width and height, as fractions of the canvas.
 */
export function drawImage(canvas, image, box = [0, 0, 1, 1]) {
  const context = context2d(canvas);
  const [left, top, width, height] = box.map(
    (fraction, index) => fraction * (index % 2 ? canvas.height : canvas.width),
  );
  context.imageSmoothingQuality = "high";
  context.drawImage(image, left, top, width, height);
  return canvas;
}

/** @param {File} file */
export function loadImage(file) {
  return createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is damaged, or is no picture. Choose a PNG or JPEG.`);
  });
}
