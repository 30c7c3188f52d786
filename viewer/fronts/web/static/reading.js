// What a panel of lines says at the pointer. It needs neither the viewer nor the document.

import { across, down, holds } from "./axes.js";
import { clock, duration } from "./times.js";

/** @import { Axes, Reading } from "./messages.js" */
/** @typedef {import("./values.js").Line} Line */
/** @typedef {import("./values.js").Values} Values */
/** @typedef {{line: Line, row: number}} Point */

const REACH = 2; // logical pixels to each side of the pointer, in which a spike can be picked
const ACROSS_WEIGHT = 4; // so that the step follows the pointer, even far from all lines
const FEWEST_WITH_EXTREMES = 6; // entries

/**
 * Returns the shortest text that gives the number back.
 * @param {number} value
 */
export function exact(value) {
  if (Math.abs(value) === Infinity) return value > 0 ? "∞" : "-∞";
  return Object.is(value, -0) ? "-0" : String(value);
}

/** @param {bigint | number} value */
const grouped = (value) => value.toLocaleString("en-US");

/** @param {number} value */
const rounded = (value) => exact(Number(value.toPrecision(6)));

/** @param {number} value */
const digitsOf = (value) => value.toExponential().replace(/e.*|\D/g, "").length;

/**
 * Returns a line's value. A mean has no more digits than its extremes had, but at least six.
 * @param {Line} line
 * @param {number} row
 */
function valueText(line, row) {
  const value = line.get("value", row);
  if (!(line.look.members > 1 && line.get("count", row) > 1)) return exact(value);
  const digits = Math.max(6, ...["low", "high"].map((end) => digitsOf(line.get(end, row))));
  return exact(Number(value.toPrecision(Math.min(digits, 15))));
}

/**
 * Returns the first row at which `distance` is least, or -1 if there is none.
 * @param {Line} line
 * @param {(row: number) => number} distance
 */
function closest(line, distance) {
  let [best, least] = [-1, Infinity];
  for (let row = 0; row < line.length; row++) {
    const found = distance(row);
    if (found < least) {
      best = row;
      least = found;
    }
  }
  return best;
}

/**
 * Returns how far a value is drawn above or below y. One that is off the axis is at its edge.
 * @param {Axes} axes
 * @param {number} value
 * @param {number} y
 */
function rise(axes, value, y) {
  const [, top, , height] = axes.area;
  const place = Number.isNaN(value) ? top : down(axes, value);
  return Math.abs(Math.min(Math.max(place, top), top + height) - y);
}

/**
 * Returns the point that the pointer means.
 * @param {Values} values
 * @param {Axes} axes
 * @param {number[]} pointer
 * @returns {Point | undefined}
 */
export function pointAt({ lines }, axes, [x, y]) {
  const points = lines.flatMap((line) => {
    const { xs } = line;
    const aside = (/** @type {number} */ row) => Math.abs(across(axes, xs[row]) - x);
    const above = (/** @type {number} */ row) => rise(axes, line.get("value", row), y);
    /** @type {number[]} */
    const within = [];
    const nearest = closest(line, (row) => {
      const distance = aside(row);
      if (distance <= REACH) within.push(row);
      return distance;
    });
    if (nearest < 0) return [];
    const rivals =
      within.length > 2 * REACH ? within : [...xs.keys()].filter((n) => xs[n] === xs[nearest]);
    const row = rivals.reduce((best, rival) => (above(rival) < above(best) ? rival : best));
    return [{ line, row, distance: Math.hypot(ACROSS_WEIGHT * aside(row), above(row)) }];
  });
  return points.sort((a, b) => a.distance - b.distance)[0];
}

/**
 * Finds the point that goes with one of another panel: by x if both have the same, else by step.
 * @param {Values} values
 * @param {Values} theirs
 * @param {Point} point
 * @returns {Point | undefined}
 */
export function pointLike(values, theirs, point) {
  const [step, x] = [point.line.step(point.row), point.line.xs[point.row]];
  const isByStep = values.x !== theirs.x;
  const wanted = values.x === "step" ? Number(step - BigInt(values.origin)) : x;
  const points = values.lines.flatMap((line) => {
    const { xs } = line;
    const distance = (/** @type {number} */ row) =>
      Math.abs(isByStep ? Number(line.step(row) - step) : xs[row] - wanted);
    const row = closest(line, distance);
    return row < 0 ? [] : [{ line, row, distance: distance(row) }];
  });
  return points.sort((a, b) => a.distance - b.distance)[0];
}

/**
 * Reads all lines at the x of the chosen point.
 * @param {Values} values
 * @param {Axes | undefined} axes a panel that is only a number has none
 * @param {Point} chosen
 * @param {number} most entries
 * @param {number[]} [pointer] the nearest lines come first. Without it, labels are brief.
 * @returns {Reading}
 */
export function readingAt(values, axes, chosen, most, pointer) {
  const x = chosen.line.xs[chosen.row];
  const found = values.lines.flatMap((line) => {
    const { xs } = line;
    const row = line === chosen.line ? chosen.row : closest(line, (n) => Math.abs(xs[n] - x));
    if (row < 0) return [];
    const value = line.get("value", row);
    let distance = Math.abs(xs[row] - x);
    if (axes && pointer) {
      // The eye goes by the bold line, which is the smoothed one.
      const heights = [value, ...(line.has("smooth") ? [line.get("smooth", row)] : [])];
      const above = Math.min(...heights.map((height) => rise(axes, height, pointer[1])));
      distance = Math.hypot(across(axes, xs[row]) - across(axes, x), above);
    }
    return [{ line, row, value, distance, rank: "" }];
  });
  found.sort((a, b) => a.distance - b.distance);
  const shown = found.slice(0, most);
  if (found.length > most && most >= FEWEST_WITH_EXTREMES) {
    const reach = (/** @type {Line} */ { xs }) => xs[0] <= x && x <= xs[xs.length - 1];
    const ranked = found.filter(({ line, value }) => reach(line) && !Number.isNaN(value));
    ranked.sort((a, b) => a.value - b.value);
    const extremes = ranked.length > 1 ? [ranked[ranked.length - 1], ranked[0]] : [];
    extremes.forEach((point, end) => (point.rank = end ? "lowest" : "highest"));
    shown.splice(most - 2);
    shown.push(...extremes.filter((point) => !shown.includes(point)));
  }
  const notes = [];
  const more = values.lines.length - shown.length;
  if (more) notes.push(`and ${grouped(more)} more ${more > 1 ? "lines" : "line"}`);
  if (values.lines.some((line) => line.look.isThinned)) {
    notes.push("Not every point can be read here. Zoom in for all.");
  }
  const step = chosen.line.step(chosen.row);
  return {
    title: [placeOf(values, chosen), clock(chosen.line.second(chosen.row))].join("  ·  "),
    entries: shown.map(({ line, row, rank }) => {
      const isElsewhere = line.xs[row] !== x || line.step(row) !== step;
      const place = isElsewhere ? `at ${placeOf(values, { line, row })}` : "";
      const asides = [rank, ...asidesOf(line, row), place].filter(Boolean);
      const { label, brief, colour } = line.look;
      const aside = asides.join(", ");
      return { label: pointer ? label : brief, colour, text: valueText(line, row), aside };
    }),
    marks: shown.flatMap(({ line, row, value }) => {
      if (!axes) return [];
      const [left, top] = [across(axes, line.xs[row]), down(axes, value)];
      return holds(axes.area, left, top, 1) ? [{ x: left, y: top, colour: line.look.colour }] : [];
    }),
    notes,
    cursor: axes && across(axes, x),
  };
}

/**
 * @param {Values} values
 * @param {Point} point
 */
function placeOf(values, { line, row }) {
  const [step, x] = [`step ${grouped(line.step(row))}`, line.xs[row]];
  if (values.x === "step") return step;
  if (values.x === "time") return `${step}  ·  ${duration(x)} in`;
  return `${step}  ·  ${values.x} ${Number.isSafeInteger(x) ? grouped(x) : exact(x)}`;
}

/**
 * @param {Line} line
 * @param {number} row
 */
function asidesOf(line, row) {
  const asides = [];
  if (line.look.members > 1) {
    const [count, low, high] = ["count", "low", "high"].map((column) => line.get(column, row));
    const { members, noun } = line.look;
    const of = count < members ? `${grouped(count)} of ` : "";
    asides.push(`mean of ${of}${grouped(members)} ${noun}s`);
    if (count > 1) asides.push(`${rounded(low)} to ${rounded(high)}`);
  }
  if (line.has("smooth")) asides.push(`smoothed ${rounded(line.get("smooth", row))}`);
  return asides;
}
