// Builds the tree that markdown.py makes of a text. Nothing here is parsed as HTML.

import { html } from "./elements.js";

/** @typedef {string | [keyof HTMLElementTagNameMap, unknown[], string]} Part */

/**
 * @param {unknown[]} parts
 * @returns {(Node | string)[]}
 */
export function built(parts) {
  return /** @type {Part[]} */ (parts).map((part) => {
    if (typeof part === "string") return part;
    const [tag, children, value] = part;
    const made = html(tag);
    for (const child of built(children)) made.append(child);
    if (tag === "a")
      Object.assign(made, { href: value, target: "_blank", rel: "noopener noreferrer" });
    else if (tag === "ol" && value) made.setAttribute("start", value);
    else if (value) made.style.textAlign = value;
    return made;
  });
}
