// From values to a panel's logical pixels, as in drawing/axes.py.

/** @typedef {[low: number, high: number, log: boolean]} Span */
/** @typedef {[left: number, top: number, width: number, height: number]} Box */
/** @typedef {[area: Box, x: Span, y: Span, ...rest: unknown[]]} Axes */

const FAR = 1e4;

/**
 * @param {Span} span
 * @param {number} value
 */
function share([low, high, log], value) {
  const along = log
    ? (Math.log10(Math.max(value, 0)) - Math.log10(low)) / (Math.log10(high) - Math.log10(low))
    : (value / 2 - low / 2) / (high / 2 - low / 2);
  return Math.min(Math.max(along, -FAR), FAR);
}

/** @type {(axes: Axes, value: number) => number} */
export const across = ([[left, , width], span], value) => left + share(span, value) * width;

/** @type {(axes: Axes, value: number) => number} */
export const down = ([[, top, , height], , span], value) => top + (1 - share(span, value)) * height;

/** @type {(box: Box, x: number, y: number, margin?: number) => boolean} */
export const holds = ([left, top, width, height], x, y, margin = 0) =>
  x >= left - margin &&
  x <= left + width + margin &&
  y >= top - margin &&
  y <= top + height + margin;
