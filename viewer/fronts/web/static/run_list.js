// The viewer's table of runs, as far as it has been sent; see workspace.py.

import { clock } from "./times.js";

/** @typedef {[id: string, heading: string, kind: "metric" | "setting" | "time",
 *   descendsFirst?: boolean]} Column */
/** @typedef {{low?: number, high?: number, texts?: string[]}} Brush */
/** @typedef {(request: object) => void} Ask */

/**
 * @typedef {object} Run
 * @property {string} id
 * @property {string} name
 * @property {string} label
 * @property {string} outcome
 * @property {string[]} tags
 * @property {string} colour
 * @property {boolean} isShown
 * @property {number} lacking how many points its metrics lack
 * @property {(string | null)[]} cells the exact text in each column, or null if it has no value
 * @property {Record<string, string>} worded by column, texts that are shown in place of the cells
 */

/**
 * @typedef {object} Group
 * @property {string} label
 * @property {string} brief the label without its keys
 * @property {string} colour
 * @property {string[]} runs
 * @property {string} outcomes
 * @property {string[]} cells
 */

/**
 * The parts of a view that are about runs; see state/view.py.
 * @typedef {object} View
 * @property {{where?: string, brushes?: Record<string, Brush>, top?: number, page?: string,
 *   sort?: string, columns?: string[], group_by?: string[], colour_by?: string}} [runs]
 * @property {{table?: string, section?: string | null, x?: string, y?: string}} [workspace]
 * @property {Record<string, boolean>} [ticked] the runs that were just shown or hidden
 */

const NUMBER = /^(-?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|-?Infinity|NaN)$/i;
const ID_LENGTH = 6;

export class RunList {
  /** @type {Column[]} */
  columns = [];
  /** @type {[id: string, descends: boolean][]} */
  sort = [];
  problem = "";
  /** @type {{settings: Column[], metrics: Column[], results: string[]}} results have no series */
  options = { settings: [], metrics: [], results: [] };
  /** @type {[label: string, colour: string][]} */
  legend = [];
  /** @type {string[]} the ids of the runs that the filter lets through */
  matching = [];
  /** @type {string[]} the matching runs that are within all brushes */
  listed = [];
  /** @type {Group[]} */
  groups = [];
  /** @type {Map<string, Run>} */
  #runs = new Map();

  /** @param {{rows?: Record<string, any[]>}} news */
  take({ rows = {}, ...parts }) {
    Object.assign(this, parts);
    for (const [id, row] of Object.entries(rows)) {
      const [name, label, outcome, tags, colour, isShown, lacking, cells, worded] = row;
      const run = { id, name, label, outcome, tags, colour, isShown, lacking, cells, worded };
      this.#runs.set(id, run);
    }
  }

  /** @param {string[]} ids */
  runs(ids) {
    return ids.flatMap((id) => this.#runs.get(id) ?? []);
  }
}

/** @param {string | null} text */
export const numberIn = (text) => (text !== null && NUMBER.test(text) ? Number(text) : undefined);

/** @param {string} id */
export const shortId = (id) => (/^[0-9a-f]+$/.test(id) ? id.slice(0, ID_LENGTH) : id);

/** @param {number} value */
export function rounded(value, digits = 4) {
  if (!Number.isFinite(value)) return `${value}`.replace("Infinity", "∞");
  const size = Math.abs(value);
  if (size >= 10 ** digits && size < 1e7) return Math.round(value).toLocaleString("en-US");
  const short = Number(value.toPrecision(digits));
  return size && (size < 1e-3 || size >= 1e7) ? short.toExponential().replace("+", "") : `${short}`;
}

/**
 * Metrics are rounded. Settings are exact, since those that differ must not look alike.
 * @param {Column} column
 * @param {string | null} text
 */
export function cellText([, , kind], text) {
  const number = numberIn(text);
  if (number === undefined || kind === "setting") return text ?? "";
  return kind === "time" ? clock(number) : rounded(number);
}

/**
 * Makes the lines of these runs stand out in all panels. An empty list ends that.
 * @param {string[]} ids
 */
export function lift(ids) {
  document.dispatchEvent(new CustomEvent("lift", { detail: ids }));
}

/** @param {(ids: Set<string>) => void} listener */
export function onLift(listener) {
  document.addEventListener("lift", (event) => {
    listener(new Set(/** @type {CustomEvent<string[]>} */ (event).detail));
  });
}
