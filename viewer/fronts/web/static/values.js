// The points of a panel's lines; see LineValues in updates.py.

import { regrouped } from "./messages.js";

/** @import { LineLook, ValuesNews } from "./messages.js" */

export class Line {
  /**
   * @param {LineLook} look
   * @param {BigInt64Array} words row after row
   * @param {ValuesNews} news
   */
  constructor(look, words, { columns, origin }) {
    this.look = look;
    this.words = words;
    this.length = words.length / columns.length;
    this.#columns = columns;
    this.#floats = new Float64Array(words.buffer);
    this.#origin = BigInt(origin);
  }

  #columns;
  #floats;
  #origin;
  /** @type {Float64Array | undefined} */
  #xs;

  /** @param {number} row */
  step(row) {
    return this.words[row * this.#columns.length];
  }

  /** @param {number} row */
  second(row) {
    return Number(this.words[row * this.#columns.length + 1]);
  }

  /** @param {string} column */
  has(column) {
    return this.#columns.includes(column);
  }

  /**
   * @param {string} column
   * @param {number} row
   */
  get(column, row) {
    return this.#floats[row * this.#columns.length + this.#columns.indexOf(column)];
  }

  get xs() {
    if (!this.#xs) {
      const hasOwn = this.has("x");
      this.#xs = new Float64Array(this.length).map((_, row) =>
        hasOwn ? this.get("x", row) : Number(this.step(row) - this.#origin),
      );
    }
    return this.#xs;
  }
}

/** @typedef {{lines: Line[], x: string, origin: string, edition: number}} Values */

/**
 * @param {Values | undefined} earlier
 * @param {ValuesNews} news
 * @returns {Values | undefined} nothing if the values that it builds on were dropped
 */
export function updated(earlier, news) {
  const { columns, changes, body, x, origin, edition } = news;
  const looks = news.looks ?? earlier?.lines.map((line) => line.look);
  if (!looks || (!earlier && changes.some(({ keep }) => keep))) return undefined;
  const [width, size] = [columns.length, body.length / columns.length];
  const added = new BigInt64Array(body.length / 8);
  for (let column = 0; column < width; column++) {
    const words = new BigInt64Array(
      regrouped(body.subarray(column * size, (column + 1) * size), 8),
    );
    for (let row = 0; row < words.length; row++) {
      if (column < 2 && row) words[row] += words[row - 1];
      added[row * width + column] = words[row];
    }
  }
  let taken = 0;
  const lines = changes.map(({ place, drop, keep, count }, number) => {
    const words = new BigInt64Array((keep + count) * width);
    if (earlier && place !== null) {
      words.set(earlier.lines[place].words.subarray(drop * width, (drop + keep) * width));
    }
    words.set(added.subarray(taken, (taken += count * width)), keep * width);
    return new Line(looks[number], words, news);
  });
  return { lines, x, origin, edition };
}
