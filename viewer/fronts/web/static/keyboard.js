// The page's own keys. All others go to the viewer, which has the same ones for its window.

import { byId, element } from "./dom.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const OWN_HELP = [
  ["Tab  arrows", "move between panels; when enlarged, read values"],
  ["Page Up  Down", "when enlarged, the next panel"],
  ["Ctrl + wheel", "zoom"],
  ["w  f", "the table of runs; filter it"],
  ["v", "the output; in it, / searches and Esc closes"],
  ["F", "the profile, as a flame graph of the zoomed steps"],
  ["Space  u  Enter", "in that table: show or hide; show alone; open"],
  ["arrows", "on a chart's axis: move the brush; with Shift, its top"],
];

export function showHelp(rows) {
  const entries = [...rows, ...OWN_HELP].flatMap(([keys, effect]) => [
    element("dt", {}, keys),
    element("dd", {}, effect),
  ]);
  byId("help")
    .querySelector("dl")
    .replaceChildren(...entries);
}

export function listenToKeys(send, grid, detail, runs) {
  const buttons = { d: "theme", F: "show-profile", p: "save-all", v: "show-output", w: "show-runs", "?": "show-help" };
  let aimed = null;
  // The pointer and the focus may be on two panels; the one that moved last counts.
  for (const type of ["pointermove", "focusin"]) {
    addEventListener(type, ({ target }) => (aimed = target.closest?.(".panel")?.panel));
  }

  addEventListener("keydown", (event) => {
    const { key, target } = event;
    const panel = detail.panel ?? (aimed?.element.isConnected ? aimed : null);
    if (target === byId("filter") && (key === "Enter" || key === "Escape")) {
      if (key === "Enter") return setTimeout(() => grid.find(grid.keys[0])?.element.focus());
      target.value = "";
      target.blur();
      return send("filter", { text: "" });
    }
    const isTaken =
      target.matches("input:not([type=checkbox], [type=range]), select, textarea") ||
      (target.matches("button, a, input, summary, [role=grid], [role=group]") && (key === " " || key === "Enter" || key in ARROWS));
    if (isTaken || byId("help").open || event.ctrlKey || event.metaKey || event.altKey) return;
    if (key in ARROWS && event.shiftKey) {
      send("key", { key: `shift+${key.slice("Arrow".length).toLowerCase()}`, panel: panel?.key });
    } else if (key in ARROWS && detail.panel) {
      detail.panel.moveCursor(...ARROWS[key]);
    } else if (key in ARROWS && target.panel) {
      grid.moveFocus(target.panel, ...ARROWS[key]);
    } else if (detail.panel && (key === "PageUp" || key === "PageDown")) {
      byId(key === "PageUp" ? "previous" : "next").click();
    } else if (key === "/" && !detail.panel) {
      byId("filter").focus();
    } else if (key === "f" && !detail.panel) {
      runs.focusFilter();
    } else if (key === "Escape" && !detail.panel) {
      runs.closePage();
    } else if (key in buttons) {
      byId(buttons[key]).click();
    } else if (key.length === 1 || key === "Enter") {
      send("key", { key: key === "Enter" ? "enter" : key, panel: panel?.key });
    } else {
      return;
    }
    event.preventDefault();
  });
}
