// The cells of a sheet: their text, their order and their element. See sheets.py.

import { html } from "./elements.js";
import { mediaAddress } from "./fetching.js";
import { built } from "./markdown.js";
import { badgeOf } from "./placing.js";
import { clock } from "./times.js";

/**
 * @typedef {object} Rich
 * @property {string} text
 * @property {number | string} [order]
 * @property {string} [badge]
 * @property {string} [brief]
 * @property {string} [colour]
 * @property {number} [time]
 * @property {[string, number]} [image]
 * @property {unknown[]} [tree]
 */
/** @typedef {Rich | string | number | null} Cell */

const COLLATOR = new Intl.Collator(undefined, { numeric: true });

/** @param {Cell} cell */
export function textOf(cell) {
  if (cell === null || typeof cell !== "object") return String(cell ?? "");
  return cell.time === undefined ? cell.text : `${cell.text} ${clock(cell.time)}`.trim();
}

/** @param {Cell} cell */
export const isNumber = (cell) =>
  typeof cell === "number" || (typeof cell === "object" && cell?.order !== undefined);

/**
 * @param {Cell} cell
 * @returns {number | bigint | string | null} null if it has no place in an order
 */
export function orderOf(cell) {
  if (cell === null || typeof cell !== "object") return cell === "" ? null : cell;
  const { order } = cell;
  if (typeof order !== "string") return order === undefined ? textOf(cell) : order;
  return order === "NaN" ? null : order.endsWith("Infinity") ? Number(order) : BigInt(order);
}

/**
 * Numbers come before texts, and what has no place is last in both directions.
 * @param {ReturnType<typeof orderOf>} a
 * @param {ReturnType<typeof orderOf>} b
 * @param {number} direction 1 or -1
 */
export function compare(a, b, direction) {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  if (typeof a === "string" && typeof b === "string") return direction * COLLATOR.compare(a, b);
  if (typeof a === "string" || typeof b === "string") return typeof a === "string" ? 1 : -1;
  return direction * (Number(a > b) - Number(a < b));
}

/** @param {Cell} cell */
export function elementOf(cell) {
  const [text, rich] = [textOf(cell), typeof cell === "object" ? cell : null];
  if (rich?.image) return html("td", {}, imageOf(rich.image, text));
  if (rich?.tree) return html("td", { className: "markdown" }, ...built(rich.tree));
  const content = rich?.badge && text ? badgeOf(rich.brief ?? text, rich.badge) : text;
  const className = isNumber(cell) ? "number" : text.length > 20 && !rich?.badge ? "long" : "";
  const made = html("td", { className }, content);
  if (rich?.brief) made.title = text;
  if (rich?.colour) made.style.color = rich.colour;
  return made;
}

/**
 * A click enlarges it.
 * @param {[string, number]} place
 * @param {string} alt
 */
function imageOf(place, alt) {
  const image = html("img", { loading: "lazy", alt, src: mediaAddress(...place) });
  image.onload = () => image.classList.toggle("enlarged", image.naturalHeight < 64);
  const button = html("button", { className: "thumbnail", ariaPressed: "false" }, image);
  button.onclick = () => (button.ariaPressed = String(button.ariaPressed === "false"));
  return button;
}
