// Keeps numbers from being shown in part, since 5630 would then read as 563, and 0.001 as 0.0.

/**
 * Shortens a text. It keeps the start, and never ends within a number.
 * @param {string} text
 * @param {(text: string) => boolean} fits
 */
export function shortened(text, fits) {
  if (fits(text)) return text;
  let [low, high] = [0, text.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (fits(`${text.slice(0, middle)}…`)) low = middle;
    else high = middle;
  }
  const numbers = text.slice(0, low + 40).matchAll(/[-−]?\d[\d.,]*(e[-−+]?\d+)?/gi);
  const cut = [...numbers].find(({ index, 0: number }) => index < low && low < index + number.length);
  return `${text.slice(0, cut?.index ?? low)}…`;
}

/**
 * Marks the cells whose number is partly out of sight, for which the styles show dots instead.
 * @param {Iterable<Element>} cells
 * @param {number} left
 * @param {number} right the edges of what is in sight, from the window's left
 */
export function veilCutNumbers(cells, left, right) {
  const range = new Range();
  const sides = [...cells].map((cell) => {
    range.selectNodeContents(cell);
    const box = range.getBoundingClientRect();
    const crosses = (/** @type {number} */ edge) => box.left < edge - 1 && edge + 1 < box.right;
    return /** @type {const} */ ([cell, crosses(left), crosses(right)]);
  });
  for (const [cell, atLeft, atRight] of sides) {
    cell.classList.toggle("cut-left", atLeft);
    cell.classList.toggle("cut-right", atRight);
  }
}
