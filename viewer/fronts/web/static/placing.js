// Small parts that lie over a panel's picture.

import { html } from "./elements.js";

/**
 * @param {string} label
 * @param {string} colour
 */
export function badgeOf(label, colour) {
  const made = html("span", { className: "badge" }, label);
  made.style.background = colour;
  return made;
}

/**
 * @param {HTMLElement} target
 * @param {number[]} box left and top, and perhaps width and height
 * @param {number} factor
 */
export function place(target, box, factor = 1) {
  const sides = ["left", "top", "width", "height"];
  box.forEach((value, n) => target.style.setProperty(sides[n], `${value * factor}px`));
}
