// What the viewer has sent of each panel. It sends only changes, so these are kept apart from the
// elements, which come and go.

import { regrouped } from "./messages.js";
import { continued } from "./sheet.js";
import { updated } from "./values.js";

const MOST_OUT_OF_SIGHT = 120; // as many as pictures are kept

/** @import { SheetNews, Tile, ValuesNews } from "./messages.js" */

/**
 * @typedef {object} Content
 * @property {ImageData} [pixels]
 * @property {import("./values.js").Values} [values]
 * @property {import("./sheet.js").Rows} [rows]
 */

export class Received {
  /** @type {Map<string, Content>} those that were longest out of sight first */
  #contents = new Map();

  /** @param {unknown} key */
  of(key) {
    const id = JSON.stringify(key);
    const content = this.#contents.get(id) ?? {};
    this.#contents.set(id, content);
    return content;
  }

  /** @param {Tile | ValuesNews | SheetNews} message */
  take(message) {
    const content = this.of(message.panel);
    if (message.type === "tile") content.pixels = patched(content.pixels, message);
    else if (message.type === "values") content.values = updated(content.values, message);
    else content.rows = continued(content.rows, message);
    return content;
  }

  /**
   * Forgets what is far out of sight. The viewer starts anew with a panel that comes back.
   * @param {unknown[]} keys of those in sight
   */
  keep(keys) {
    const inSight = new Set(keys.map((key) => JSON.stringify(key)));
    let excess = this.#contents.size - inSight.size - MOST_OUT_OF_SIGHT;
    for (const [id, content] of [...this.#contents]) {
      if (inSight.has(id)) {
        this.#contents.delete(id);
        this.#contents.set(id, content);
      } else if (excess-- > 0) {
        this.#contents.delete(id);
      } else {
        delete content.pixels;
      }
    }
  }
}

/**
 * Applies the pixels that changed, as PagePixels in updates.py packs them.
 * @param {ImageData | undefined} earlier is changed in place
 * @param {Tile} tile
 * @returns {ImageData | undefined} nothing if the picture that it builds on was dropped
 */
function patched(earlier, { width, height, fill, runs, body }) {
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
