// Finding a phrase in the cells of a table. `chosen_places` in sheet.py finds the same rows.

import { html } from "./elements.js";

/**
 * Returns a pattern for these words in this order, in any letter case and with any spacing.
 * @param {string} search
 * @returns {RegExp | null} null if there is no word
 */
export function phraseOf(search) {
  const words = search.split(/\s+/).filter(Boolean);
  const literal = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  return words.length ? new RegExp(literal.join("\\s+"), "giu") : null;
}

/**
 * Marks the phrase wherever it stands in an element's text.
 * @template {Element} Marked
 * @param {Marked} element
 * @param {RegExp | null} phrase
 */
export function marked(element, phrase) {
  if (!phrase) return element;
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(/** @type {Text} */ (walker.currentNode));
  for (const text of texts) {
    // From the end, since each mark cuts the text short.
    for (const { index, 0: found } of [...text.data.matchAll(phrase)].reverse()) {
      const own = text.splitText(index);
      own.splitText(found.length);
      own.replaceWith(html("mark", {}, found));
    }
  }
  return element;
}
