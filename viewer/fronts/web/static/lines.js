// What the panels of lines do in the browser: read-outs, the linked cursor, and lifted runs.

import { holds } from "./axes.js";
import { drawLifted } from "./lift.js";
import { pointAt, pointLike, readingAt } from "./reading.js";

/** @typedef {import("./values.js").Values} Values */
/** @typedef {import("./reading.js").Point} Point */

/**
 * What this needs of a Panel.
 * @typedef {object} Panel
 * @property {[name: string, kind: string]} key
 * @property {number | undefined} edition of its picture
 * @property {import("./axes.js").Axes | undefined} axes
 * @property {number[] | null} pointer
 * @property {number} magnified
 * @property {import("./readout.js").Readout} readout
 * @property {HTMLCanvasElement} overlay
 */

const MOST_ENTRIES = 16;
const MOST_LINKED_ENTRIES = 3;
const ENTRY_HEIGHT = 40; // with room for one that wraps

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
   * @param {(key: Panel["key"]) => void} ask for values that the viewer would send only later
   */
  constructor(inSight, valuesOf, ask) {
    this.#inSight = () => inSight().filter(({ key }) => key[1] === "scalar");
    this.#valuesOf = valuesOf;
    this.#ask = ask;
    document.addEventListener("lift", (event) => {
      this.#lifted = new Set(/** @type {CustomEvent<string[]>} */ (event).detail);
      for (const panel of this.#inSight()) this.#lift(panel);
    });
  }

  /**
   * Its picture or its values have changed.
   * @param {Panel} panel
   */
  refresh(panel) {
    if (panel.key[1] !== "scalar") return;
    this.#lift(panel);
    if (panel.pointer || this.isLinked) this.read();
  }

  /** The pointer has moved. */
  read() {
    const panels = this.#inSight();
    const pointed = panels.find((panel) => panel.pointer);
    const source = pointed && this.#readPointed(pointed);
    for (const panel of panels.filter((each) => each !== pointed)) {
      const values = source && this.isLinked ? this.#current(panel) : undefined;
      const point = source && values && pointLike(values, source.values, source.point);
      if (values && point && panel.axes) {
        const reading = readingAt(values, panel.axes, point, MOST_LINKED_ENTRIES);
        panel.readout.showLinked(reading, panel.axes[0]);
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
    if (axes && !holds(axes[0], pointer[0], pointer[1], 4)) return undefined;
    if (!values) {
      const title = this.hasViewer ? "Loading values…" : "The viewer did not send these values.";
      readout.showAt({ title, entries: [], marks: [] }, undefined, pointer);
      return undefined;
    }
    const line = values.lines.find((each) => each.length);
    const point = axes ? pointAt(values, axes, pointer) : line && { line, row: line.length - 1 };
    if (!point) return undefined;
    const most = Math.min(MOST_ENTRIES, Math.max(2, Math.floor(innerHeight / ENTRY_HEIGHT) - 2));
    readout.showAt(readingAt(values, axes, point, most, pointer), axes?.[0], pointer);
    return { values, point };
  }

  /** @param {Panel} panel */
  #lift(panel) {
    const lines = (this.#lifted.size && this.#current(panel)?.lines) || [];
    const lifted = lines.filter((line) => line.runs.some((run) => this.#lifted.has(run)));
    drawLifted(panel.overlay, lifted, panel.axes, panel.magnified);
  }

  /**
   * Its values, if they go with its picture.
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
