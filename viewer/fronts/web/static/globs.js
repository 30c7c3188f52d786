// The buttons that put all scalars of a glob into one panel, and take them apart again.

import { html, setText } from "./elements.js";

/** @import { PanelKey } from "./messages.js" */
/** @typedef {(type: string, content: object) => void} Send */

/**
 * Returns the buttons for a panel in the grid. That of a scalar is hidden until it has a glob.
 * @param {PanelKey} key
 * @param {Send} send
 */
export function globButtons([glob, kind], send) {
  if (kind !== "glob") return [html("button", { className: "gather", tabIndex: -1, hidden: true })];
  return [
    ["Map", "heatmap", "A heat map of name against step (g)"],
    ["Lines", "lines", "A line for each name (g)"],
    ["Split", "off", "A panel for each name (g)"],
  ].map(([text, together, title]) => {
    const onclick = () => send("gather", { glob, together });
    return html("button", { title, tabIndex: -1, onclick }, text);
  });
}

/**
 * @param {HTMLElement | null} button
 * @param {string | null} glob without one, the button is hidden
 * @param {Send} send
 */
export function offerGlob(button, glob, send) {
  if (!button) return;
  button.hidden = !glob;
  button.title = `Show all of ${glob} in one panel (g)`;
  button.onclick = () => send("gather", { glob, together: "heatmap" });
  setText(button, glob ? `All ${glob}` : "");
}
