// What the panels of lines do in the browser: read-outs, the linked cursor, and lifted runs.

import { across, down, holds } from "./axes.js";
import { place } from "./placing.js";
import { pointAt, pointLike, readingAt } from "./reading.js";

/** @import { Axes, PanelKey } from "./messages.js" */
/** @typedef {import("./values.js").Values} Values */
/** @typedef {import("./reading.js").Point} Point */

/**
 * The parts of panel.js's Panel that are used here.
 * @typedef {object} Panel
 * @property {PanelKey} key
 * @property {number | undefined} edition of its picture
 * @property {Axes | undefined} axes
 * @property {number[] | null} pointer
 * @property {number} magnified
 * @property {import("./readout.js").Readout} readout
 * @property {HTMLCanvasElement} overlay
 */

const MOST_ENTRIES = 16;
const MOST_LINKED_ENTRIES = 3;
const ENTRY_HEIGHT = 40; // with room for one that wraps

/** @param {Panel} panel */
const hasLines = ({ key: [, kind] }) => kind === "scalar";

export class Lines {
  isLinked = false;
  hasViewer = true;
  /** @type {Set<string>} */
  #lifted = new Set();
  /** @type {WeakMap<Panel, number>} */
  #asked = new WeakMap();
  #inSight;
  #valuesOf;
  #ask;

  /**
   * @param {() => Panel[]} inSight
   * @param {(panel: Panel) => Values | undefined} valuesOf
   * @param {(key: PanelKey) => void} ask for values that the viewer would send only later
   */
  constructor(inSight, valuesOf, ask) {
    this.#inSight = () => inSight().filter(hasLines);
    this.#valuesOf = valuesOf;
    this.#ask = ask;
    document.addEventListener("lift", (event) => {
      this.#lifted = new Set(/** @type {CustomEvent<string[]>} */ (event).detail);
      for (const panel of this.#inSight()) this.#lift(panel);
    });
  }

  /**
   * Redraws what lies over a panel whose picture or values have changed.
   * @param {Panel} panel
   */
  refresh(panel) {
    if (!hasLines(panel)) return;
    this.#lift(panel);
    if (panel.pointer || this.isLinked) this.read();
  }

  /** Updates the read-outs of all panels, after the pointer has moved. */
  read() {
    const panels = this.#inSight();
    const pointed = panels.find((panel) => panel.pointer);
    const source = pointed && this.#readPointed(pointed);
    for (const panel of panels.filter((other) => other !== pointed)) {
      const values = source && this.isLinked ? this.#current(panel) : undefined;
      const point = source && values && pointLike(values, source.values, source.point);
      if (values && point && panel.axes) {
        const reading = readingAt(values, panel.axes, point, MOST_LINKED_ENTRIES);
        panel.readout.showLinked(reading, panel.axes.area);
      } else {
        panel.readout.hide();
      }
    }
  }

  /**
   * @param {Panel} panel
   * @returns {{values: Values, point: Point} | undefined}
   */
  #readPointed(panel) {
    const [{ axes, pointer, readout }, values] = [panel, this.#current(panel)];
    readout.hide();
    if (!pointer || panel.edition === undefined) return undefined;
    if (axes && !holds(axes.area, pointer[0], pointer[1], 4)) return undefined;
    if (!values) {
      const title = this.hasViewer ? "Loading values…" : "The viewer did not send these values.";
      readout.showAt({ title, entries: [], marks: [] }, undefined, pointer);
      return undefined;
    }
    const line = values.lines.find(({ length }) => length);
    const point = axes ? pointAt(values, axes, pointer) : line && { line, row: line.length - 1 };
    if (!point) return undefined;
    const most = Math.min(MOST_ENTRIES, Math.max(2, Math.floor(innerHeight / ENTRY_HEIGHT) - 2));
    readout.showAt(readingAt(values, axes, point, most, pointer), axes?.area, pointer);
    return { values, point };
  }

  /** @param {Panel} panel */
  #lift(panel) {
    const lines = (this.#lifted.size && this.#current(panel)?.lines) || [];
    const lifted = lines.filter((line) => line.look.runs.some((run) => this.#lifted.has(run)));
    drawLifted(panel.overlay, lifted, panel.axes, panel.magnified);
  }

  /**
   * Returns the panel's values if they go with its picture, and otherwise asks for them.
   * @param {Panel} panel
   */
  #current(panel) {
    const values = this.#valuesOf(panel);
    if (panel.edition === undefined) return undefined;
    if (values?.edition === panel.edition) {
      this.#asked.delete(panel);
      return values;
    }
    if (this.#asked.get(panel) !== panel.edition) this.#ask(panel.key);
    this.#asked.set(panel, panel.edition);
    return undefined;
  }
}

const DIMMING = 0.78;
const OVERHANG = 3; // as in drawing/strokes.py

/**
 * Dims a panel's lines, and draws those of some runs over them.
 * @param {HTMLCanvasElement} canvas
 * @param {import("./values.js").Line[]} lines none clears it
 * @param {Axes | undefined} axes
 * @param {number} magnified CSS pixels in a logical one
 */
function drawLifted(canvas, lines, axes, magnified) {
  canvas.hidden = !(lines.length && axes);
  const pen = canvas.hidden ? null : canvas.getContext("2d");
  if (!(pen && axes)) {
    canvas.width = canvas.height = 0;
    return;
  }
  const [left, top] = axes.area.map((at) => at - OVERHANG);
  const [, , width, height] = axes.area.map((side) => side + 2 * OVERHANG);
  const scale = magnified * devicePixelRatio;
  place(canvas, [left, top, width, height], magnified);
  Object.assign(canvas, { width: Math.round(width * scale), height: Math.round(height * scale) });
  pen.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
  pen.globalAlpha = DIMMING;
  pen.fillStyle = getComputedStyle(canvas).getPropertyValue("--card");
  pen.fillRect(left, top, width, height);
  Object.assign(pen, { globalAlpha: 1, lineWidth: 2, lineJoin: "round", lineCap: "round" });
  for (const line of lines) {
    const [{ xs }, column] = [line, line.has("smooth") ? "smooth" : "value"];
    pen.beginPath();
    for (let row = 0, isJoined = false; row < line.length; row++) {
      const value = line.get(column, row);
      const [x, y] = [across(axes, xs[row]), down(axes, value)];
      if (!Number.isFinite(value + x) || (axes.y.log && value <= 0)) {
        isJoined = false;
        continue;
      }
      if (!isJoined || xs[row] < xs[row - 1]) pen.moveTo(x - 0.01, y); // so that a lone point shows
      pen.lineTo(x, y);
      isJoined = true;
    }
    pen.strokeStyle = line.look.colour;
    pen.stroke();
  }
}
