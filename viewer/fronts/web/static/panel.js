// One panel's picture, and the pointer on it.

import { badge, element } from "./dom.js";

const SHORTEST_DRAG = 10;
const CURSOR_STEP = 8;
const ENLARGED_TYPE = 1.25;

export const idOf = (key) => JSON.stringify(key);
export const titleOf = ([name, kind]) => name || kind;

const holds = ([left, top, width, height], [x, y]) =>
  x >= left && x <= left + width && y >= top && y <= top + height;

function place(target, [left, top, width, height], factor = 1) {
  const sides = Object.entries({ left, top, width, height }).filter(([, v]) => v !== undefined);
  for (const [side, value] of sides) target.style[side] = `${value * factor}px`;
}

/** The extent of a drag along one axis; all of it if the drag hardly moved that way. */
function stretch(start, length, ...ends) {
  const [low, high] = ends
    .map((end) => Math.min(Math.max(end, start), start + length))
    .sort((a, b) => a - b);
  return high - low < SHORTEST_DRAG ? [start, length] : [low, high - low];
}

export class Panel {
  #canvas = element("canvas", { width: 0, height: 0 });
  #selection = element("div", { className: "selection", hidden: true });
  #readout = element("div", { role: "tooltip" });
  #send;
  /** CSS pixels in one of the viewer's logical pixels, in which all points here are. */
  #magnified;
  /** Each is [area, x, y, downward, scrolls, origin], and goes back to the viewer unchanged. */
  #axes = [];
  #drag = null;
  #cursor = null;

  constructor(key, send, { isEnlarged = false } = {}) {
    this.key = key;
    this.#magnified = isEnlarged ? ENLARGED_TYPE : 1;
    this.#send = send;
    this.actions = element("div", { className: "actions" });
    const root = (this.element = element(
      "figure",
      { className: "panel", tabIndex: 0, ariaLabel: titleOf(key) },
      ...[this.#canvas, this.#selection, this.actions, this.#readout],
    ));
    root.dataset.title = titleOf(key);
    root.panel = this;
    root.onpointerdown = (event) => this.#push(event);
    root.onpointermove = (event) => this.#move(event);
    root.onpointerup = (event) => this.#release(event);
    root.onpointercancel = () => this.#endDrag();
    root.onpointerleave = () => this.#aim(null);
    root.ondblclick = () => send("key", { key: "z", panel: key });
    root.addEventListener("wheel", (event) => this.#wheel(event, isEnlarged), { passive: false });
  }

  /** In the screen's own pixels. */
  get size() {
    const { width, height } = this.element.getBoundingClientRect();
    return [width, height].map((side) => Math.max(1, Math.round(side * devicePixelRatio)));
  }

  get scale() {
    return devicePixelRatio * this.#magnified;
  }

  paint({ pixels, width, height, scale, axes, summary }) {
    const canvas = this.#canvas;
    if (canvas.width !== width || canvas.height !== height)
      Object.assign(canvas, { width, height });
    place(canvas, [0, 0, width / scale, height / scale], this.#magnified);
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    this.#axes = axes;
    this.element.classList.add("painted");
    this.element.ariaLabel = [titleOf(this.key), summary].filter(Boolean).join(": ");
  }

  dropPicture() {
    this.#canvas.width = this.#canvas.height = 0;
    this.element.classList.remove("painted");
  }

  showReading(reading) {
    if (!reading || !this.#cursor || this.#drag) {
      this.#readout.replaceChildren();
      return;
    }
    const marks = reading.marks.map(([x, y, colour]) => {
      const mark = element("div", { className: "mark" });
      place(mark, [x, y], this.#magnified);
      mark.style.background = colour;
      return mark;
    });
    const rows = reading.entries.map(([label, colour, text]) =>
      element("div", {}, label ? badge(label, colour) : "", text),
    );
    const box = element("div", { className: "reading" }, element("b", {}, reading.title), ...rows);
    this.#readout.replaceChildren(...marks, box);
    const corner = this.element.getBoundingClientRect();
    const [x, y] = [corner.left, corner.top].map((at, n) => at + this.#cursor[n] * this.#magnified);
    const fits = x + 32 + box.offsetWidth < innerWidth;
    const left = Math.max(0, fits ? x + 16 : x - 16 - box.offsetWidth);
    place(box, [left, Math.max(0, Math.min(y + 12, innerHeight - box.offsetHeight - 4))]);
  }

  /** Reads values without a pointer. */
  moveCursor(right, down) {
    const [left, top, width, height] = this.#axes[0]?.[0] ?? [12, 36, 200, 200];
    const [x, y] = this.#cursor ?? [left + width - 1, top + height / 2];
    const room = [this.element.clientWidth, this.element.clientHeight];
    const moved = [x + right * CURSOR_STEP, y + down * CURSOR_STEP];
    this.#aim(moved.map((at, n) => Math.min(Math.max(at, 0), room[n] / this.#magnified)));
  }

  #pointOf(event) {
    const { left, top } = this.element.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top].map((at) => at / this.#magnified);
  }

  #axesAt(point) {
    return this.#axes.find(([area]) => holds(area, point));
  }

  #aim(point) {
    this.#cursor = point;
    this.#send("hover", point ? { panel: this.key, at: point } : {});
    if (!point) this.showReading(null);
  }

  #push(event) {
    const start = this.#pointOf(event);
    const axes = this.#axesAt(start);
    if (axes && event.button < 2 && !event.target.closest("button")) {
      this.#drag = { axes, start, pans: event.shiftKey || event.button === 1 || axes[4] };
      this.element.setPointerCapture(event.pointerId);
      this.showReading(null);
    }
  }

  #move(event) {
    const end = this.#pointOf(event);
    if (!this.#drag) {
      this.element.classList.toggle("zoomable", this.#axesAt(end)?.[4] === false);
      this.#aim(end);
    } else if (this.#drag.pans) {
      this.#send("drag", { panel: this.key, ...this.#drag, end });
    } else {
      const { axes, start } = this.#drag;
      const [left, top, width, height] = axes[0];
      const across = stretch(left, width, start[0], end[0]);
      const down = stretch(top, height, start[1], end[1]);
      this.#selection.hidden = across[1] === width && down[1] === height;
      place(this.#selection, [across[0], down[0], across[1], down[1]], this.#magnified);
    }
  }

  #release(event) {
    if (this.#drag && !this.#drag.pans) {
      this.#send("drag", { panel: this.key, ...this.#drag, end: this.#pointOf(event) });
    }
    this.#endDrag();
  }

  #endDrag() {
    this.#drag = null;
    this.#selection.hidden = true;
  }

  #wheel(event, ownsWheel) {
    if ((ownsWheel || event.ctrlKey) && this.#axes.length) {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 18);
      const down = Math.min(Math.max(pixels, -500), 500);
      this.#send("wheel", { panel: this.key, at: this.#pointOf(event), down });
    }
  }
}
