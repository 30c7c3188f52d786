// What the viewer has sent of each panel. It sends only changes, so these are kept apart from the
// elements, which come and go.

import { patched } from "./pixels.js";
import { continued } from "./sheet.js";
import { updated } from "./values.js";

const MOST_OUT_OF_SIGHT = 120; // as many as pictures are kept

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

  /** @param {any} message */
  take(message) {
    const content = this.of(message.panel);
    if (message.type === "tile") content.pixels = patched(content.pixels, message);
    else if (message.type === "values") content.values = updated(content.values, message);
    else content.rows = continued(content.rows, message);
    return content;
  }

  /**
   * The viewer starts anew with any other panel that comes into sight.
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
