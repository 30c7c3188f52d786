// Turns values into a panel's logical pixels, as drawing/axes.py does.

/** @import { Axes, Box, Span } from "./messages.js" */

const FAR = 1e4;

/**
 * @param {Span} span
 * @param {number} value
 */
function share({ low, high, log }, value) {
  const along = log
    ? (Math.log10(Math.max(value, 0)) - Math.log10(low)) / (Math.log10(high) - Math.log10(low))
    : (value / 2 - low / 2) / (high / 2 - low / 2);
  return Math.min(Math.max(along, -FAR), FAR);
}

/** @type {(axes: Axes, value: number) => number} */
export const across = ({ area: [left, , width], x }, value) => left + share(x, value) * width;

/** @type {(axes: Axes, value: number) => number} */
export const down = ({ area: [, top, , height], y }, value) =>
  top + (1 - share(y, value)) * height;

/** @type {(box: Box, x: number, y: number, margin?: number) => boolean} */
export const holds = ([left, top, width, height], x, y, margin = 0) =>
  x >= left - margin &&
  x <= left + width + margin &&
  y >= top - margin &&
  y <= top + height + margin;
