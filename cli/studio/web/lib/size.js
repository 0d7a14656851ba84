// Reads a picture's size, which the server writes as in `640x360`.

/**
 * @param {string} size
 * @returns {number[]} The width and the height.
 */
export function parseSize(size) {
  return size.split("x").map(Number);
}

/** @param {string} size */
export function countPixels(size) {
  const [width, height] = parseSize(size);
  return width * height;
}
