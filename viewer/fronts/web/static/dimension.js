// One column of the table of runs as an axis. Places along it run from 0 to 1.

import { cellText, numberIn, rounded } from "./run_list.js";

/** @typedef {import("./run_list.js").Brush} Brush */

/** Where values go that have no place on an axis of numbers. */
export const ASIDE = -0.13;
const MOST_LEVELS = 8; // a setting with more numbers gets an axis of numbers
const LOG_FROM = 50; // times the lowest value
const COLLATOR = new Intl.Collator(undefined, { numeric: true });

export class Dimension {
  /** @type {string[] | null} its values in order, or null for an axis of numbers */
  #levels = null;
  #places = new Map();
  /** @type {number[]} */
  #numbers;
  isLog = false;
  /** The label of the values that have no place on an axis of numbers, such as NaN. */
  aside = "";

  /**
   * @param {import("./run_list.js").Column} column
   * @param {(string | null)[]} texts
   */
  constructor(column, texts) {
    const [id, name, kind] = column;
    this.column = column;
    this.id = id;
    this.name = name;
    this.kind = kind;
    const found = [...new Set(texts.map((text) => text ?? ""))];
    const numbers = found.filter(Boolean).map(numberIn);
    this.#numbers = [...new Set(numbers.flatMap((n) => (Number.isFinite(n) ? [Number(n)] : [])))];
    this.#numbers.sort((a, b) => a - b);
    const hasFew = kind === "setting" && found.length <= MOST_LEVELS;
    if (hasFew || numbers.includes(undefined) || !this.#numbers.length) {
      const size = (/** @type {string} */ text) => numberIn(text) ?? NaN;
      this.#levels = found.sort((a, b) => size(a) - size(b) || COLLATOR.compare(a, b));
      this.#places = new Map(found.map((text, n) => [text, (n + 0.5) / found.length]));
      return;
    }
    const [low, high] = this.#ends;
    this.isLog = low > 0 && high > LOG_FROM * low;
    const odd = found.filter((text) => !Number.isFinite(numberIn(text)));
    this.aside = odd
      .map((text) => cellText(column, text) || "none")
      .sort()
      .join(", ");
  }

  get heading() {
    return this.name + (this.isLog ? " (log)" : "");
  }

  /** The places along the axis at which it has values, in order. */
  get stops() {
    return this.#levels ? [...this.#places.values()] : this.#numbers.map((n) => this.#placeOf(n));
  }

  /** @param {string | null} text */
  place(text) {
    if (this.#levels) return Number(this.#places.get(text ?? ""));
    const number = Number(numberIn(text));
    return Number.isFinite(number) ? this.#placeOf(number) : ASIDE;
  }

  /**
   * @param {number} most
   * @returns {[place: number, label: string][]}
   */
  ticks(most) {
    if (this.#levels) {
      const stride = Math.ceil(this.#levels.length / most);
      const levels = this.#levels.filter((_, n) => n % stride === 0);
      return levels.map((text) => [this.place(text), cellText(this.column, text) || "none"]);
    }
    const places = this.#numbers.length > 1 ? [0, 0.5, 1] : [0.5];
    const values = places.map((place) => this.#valueAt(place));
    const digits = [3, 4, 6, 9].find(
      (n) => new Set(values.map((v) => rounded(v, n))).size === values.length,
    );
    const label = (/** @type {number} */ value) =>
      this.kind === "time" ? cellText(this.column, `${value}`) : rounded(value, digits ?? 15);
    /** @type {[number, string][]} */
    const ticks = places.map((place, n) => [place, label(values[n])]);
    return this.aside ? [[ASIDE, this.aside], ...ticks] : ticks;
  }

  /**
   * @param {number} from
   * @param {number} to
   * @returns {Brush | null} null if it would hold no value
   */
  brushBetween(from, to) {
    const [low, high] = [Math.min(from, to), Math.max(from, to)];
    const inside = this.stops.flatMap((place, n) => (place >= low && place <= high ? [n] : []));
    if (!inside.length) return null;
    const levels = this.#levels;
    if (levels) return { texts: inside.map((n) => levels[n]) };
    // An end that reaches the last value stays open, for the values that are still to come.
    const [first, last] = [inside[0], inside[inside.length - 1]];
    return {
      low: first ? this.#numbers[first] : undefined,
      high: last < this.#numbers.length - 1 ? this.#numbers[last] : undefined,
    };
  }

  /**
   * @param {Brush} brush
   * @returns {number[]} its lowest and highest place
   */
  extent({ low, high, texts }) {
    const places = texts?.map((text) => this.place(text)).filter((place) => !Number.isNaN(place));
    if (places) return places.length ? [Math.min(...places), Math.max(...places)] : [0, 0];
    if (this.#levels) {
      const holds = (/** @type {number} */ n) => n >= (low ?? -Infinity) && n <= (high ?? Infinity);
      return this.extent({ texts: this.#levels.filter((text) => holds(Number(numberIn(text)))) });
    }
    const within = (/** @type {number} */ value) =>
      Math.min(Math.max(this.#placeOf(value) || 0, 0), 1);
    return [within(low ?? this.#ends[0]), within(high ?? this.#ends[1])];
  }

  /** @param {Brush} brush */
  describe({ low, high, texts }) {
    if (texts) return texts.map((text) => text || "none").join(", ");
    return `${low ?? "lowest"} to ${high ?? "highest"}`;
  }

  get #ends() {
    return [this.#numbers[0], this.#numbers[this.#numbers.length - 1]];
  }

  /**
   * Returns a value on the axis's scale. It is halved, so that no difference overflows.
   * @param {number} value
   */
  #plotted(value) {
    return this.isLog ? Math.log(value) : value / 2;
  }

  /** @param {number} value */
  #placeOf(value) {
    const [low, high] = this.#ends.map((end) => this.#plotted(end));
    return low < high ? (this.#plotted(value) - low) / (high - low) : 0.5;
  }

  /** @param {number} place */
  #valueAt(place) {
    const [low, high] = this.#ends.map((end) => this.#plotted(end));
    const plotted = low * (1 - place) + high * place;
    return this.isLog ? Math.exp(plotted) : 2 * plotted;
  }
}
