// Marks the panels that the viewer can no longer bring up to date.

import { clock } from "./times.js";

/**
 * @param {{element: HTMLElement, stamp?: number, paintedAt?: number}[]} panels
 * @param {string} state of the connection
 * @param {Set<number | undefined>} final the stamps of the pictures that the viewer ended with
 */
export function markOutdated(panels, state, final) {
  const cause = { ended: "the viewer has ended", stale: "no contact with the viewer" }[state];
  for (const { element, stamp, paintedAt = 0 } of panels) {
    if (!cause || (state === "ended" && final.has(stamp))) delete element.dataset.outdated;
    else if (stamp === undefined) element.dataset.outdated = `Not drawn: ${cause}`;
    else element.dataset.outdated = `Old picture, from ${clock(paintedAt)}: ${cause}`;
  }
}
