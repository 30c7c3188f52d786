// Applies the pixels that changed; see pixels.py.

import { regrouped } from "./binary.js";

/**
 * @typedef {object} Change
 * @property {number} width
 * @property {number} height
 * @property {number} [fill] the colour that a first picture starts from
 * @property {number} [runs] absent if the body has every pixel
 * @property {Uint8Array} body
 */

/**
 * @param {ImageData | undefined} earlier is changed in place
 * @param {Change} change
 * @returns {ImageData | undefined} nothing if the picture that it builds on was dropped
 */
export function patched(earlier, { width, height, fill, runs, body }) {
  const image = fill === undefined ? earlier : new ImageData(width, height);
  if (!image) return undefined;
  if (runs === undefined) {
    image.data.set(body);
    return image;
  }
  const words = new Uint32Array(image.data.buffer);
  const numbers = new Uint32Array(regrouped(body.subarray(0, 8 * runs), 4));
  const colours = new Uint32Array(body.slice(8 * runs).buffer);
  if (fill !== undefined) words.fill(fill);
  for (let run = 0, place = 0, taken = 0; run < runs; run++) {
    place += numbers[run];
    for (const end = place + numbers[runs + run]; place < end; place++) {
      words[(place % height) * width + Math.floor(place / height)] = colours[taken++];
    }
  }
  return image;
}
