// What the two charts of runs have in common.

import { ASIDE } from "./dimension.js";
import { svg } from "./elements.js";
import { lift } from "./run_list.js";

/** @typedef {import("./run_list.js").Run} Run */

/**
 * @typedef {object} Sweep
 * @property {Run[]} runs those that the filter lets through
 * @property {Set<string>} listed those within all brushes
 * @property {import("./dimension.js").Dimension[]} dimensions one for each of a run's cells
 * @property {Record<string, import("./run_list.js").Brush>} brushes
 * @property {import("./run_list.js").Ask} ask
 */

export const HEIGHT = 270;
const SHORTEST_DRAG = 4;
const CHARACTER_WIDTH = 6.2;

/** Turns places along a dimension into pixels, and back. */
export class Ruler {
  /**
   * @param {number} start the pixel of the values that are aside
   * @param {number} end
   * @param {boolean} hasAside
   */
  constructor(start, end, hasAside) {
    this.length = (end - start) / (1 - (hasAside ? ASIDE : 0));
    this.zero = end - this.length;
  }

  pixel = (/** @type {number} */ place) => this.zero + place * this.length;
  place = (/** @type {number} */ pixel) => (pixel - this.zero) / this.length;

  /**
   * @param {number[]} places
   * @returns {[start: number, length: number]} with a margin, so that a single value shows
   */
  cover(places) {
    const pixels = places.map(this.pixel);
    return [Math.min(...pixels) - 5, Math.abs(pixels[1] - pixels[0]) + 10];
  }
}

/**
 * Returns a label. One that is too long is cut in the middle, and has all in its tooltip.
 * @param {string} text
 * @param {Record<string, string | number>} attributes
 * @param {number} room in pixels
 */
export function label(text, attributes, room) {
  const half = Math.max(1, Math.floor(room / CHARACTER_WIDTH / 2));
  if (text.length <= 2 * half) return svg("text", attributes, text);
  const short = `${text.slice(0, half - 1)}…${text.slice(-half)}`;
  return svg("text", attributes, short, svg("title", {}, text));
}

/**
 * Returns a shape for each run. Runs that the panels do not draw are faint, and lie beneath.
 * @param {Sweep} sweep
 * @param {(run: Run) => SVGElement} shapeOf
 */
export function runShapes({ runs, listed, ask }, shapeOf) {
  const isFaint = (/** @type {Run} */ run) => !(listed.has(run.id) && run.isShown);
  const ordered = [...runs].reverse().sort((a, b) => +isFaint(b) - +isFaint(a));
  const shapes = ordered.map((run) => {
    const shape = shapeOf(run);
    shape.dataset.run = run.id;
    shape.classList.toggle("faint", isFaint(run));
    shape.style.setProperty("--colour", run.colour);
    shape.append(svg("title", {}, run.label));
    shape.onpointerenter = () => lift([run.id]);
    shape.onpointerleave = () => lift([]);
    shape.onclick = () => (lift([]), ask({ do: "visit", run: run.id }));
    return shape;
  });
  return svg("g", { class: runs.length > 200 ? "runs many" : "runs" }, ...shapes);
}

/**
 * @param {SVGElement} target
 * @param {(start: number[], end: number[]) => void} move
 * @param {(start: number[], end: number[] | null) => void} finish a click has no end
 */
export function onDrag(target, move, finish) {
  /** @param {PointerEvent} event */
  const pointOf = ({ clientX, clientY }) => {
    const { left = 0, top = 0 } = target.ownerSVGElement?.getBoundingClientRect() ?? {};
    return [clientX - left, clientY - top];
  };
  target.onpointerdown = (pushed) => {
    const start = pointOf(pushed);
    target.setPointerCapture(pushed.pointerId);
    target.onpointermove = (event) => move(start, pointOf(event));
    target.onpointerup = (event) => {
      const end = pointOf(event);
      target.onpointermove = target.onpointerup = null;
      finish(start, Math.hypot(end[0] - start[0], end[1] - start[1]) < SHORTEST_DRAG ? null : end);
    };
  };
}

/**
 * @param {Element} element
 * @param {Record<string, number>} attributes
 */
export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
}
