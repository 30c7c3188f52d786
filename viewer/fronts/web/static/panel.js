// One panel's picture, and the pointer on it.

import { element } from "./dom.js";
import { Media } from "./media.js";
import { place } from "./placing.js";
import { Readout } from "./readout.js";
import { Sheet } from "./sheet.js";

const SHORTEST_DRAG = 10;
const CURSOR_STEP = 8;
const ENLARGED_TYPE = 1.25;

export const idOf = (key) => JSON.stringify(key);
export const titleOf = ([name, kind]) => name || kind;

const holds = ([left, top, width, height], [x, y]) =>
  x >= left && x <= left + width && y >= top && y <= top + height;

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
  overlay = element("canvas", { className: "overlay", width: 0, height: 0, hidden: true });
  #title = element("b", { className: "title", hidden: true }); // where the viewer lacks a font
  #sheet = null;
  #media;
  #send;
  /** CSS pixels in one of the viewer's logical pixels, in which all points here are. */
  #magnified;
  #axes = [];
  #drag = null;
  #cursor = null;

  constructor(key, send, { isEnlarged = false } = {}) {
    this.key = key;
    this.#magnified = isEnlarged ? ENLARGED_TYPE : 1;
    this.#send = send;
    this.readout = new Readout(this.#magnified);
    this.#media = new Media(titleOf(key), this.#magnified);
    this.actions = element("div", { className: "actions" });
    const root = (this.element = element(
      "figure",
      { className: "panel", tabIndex: 0, ariaLabel: titleOf(key) },
      ...[this.#canvas, this.#title, this.overlay, this.#media.element, this.#selection, this.actions, this.readout.element],
    ));
    this.#title.textContent = root.dataset.title = titleOf(key);
    root.panel = this;
    root.onpointerdown = (event) => this.#push(event);
    root.onpointermove = (event) => this.#move(event);
    root.onpointerup = (event) => this.#release(event);
    root.onpointercancel = () => this.#endDrag(false);
    root.onpointerleave = () => this.#aim(null);
    root.ondblclick = ({ target }) =>
      target.closest(".sheet, .player, button") || send("unzoom", { panel: key });
    root.onkeydown = (event) => this.#sheet?.scrollByKey(event);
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

  get magnified() {
    return this.#magnified;
  }

  get axes() {
    return this.#axes[0];
  }

  get pointer() {
    return this.#drag ? null : this.#cursor;
  }

  paint({ width, height, scale, axes, summary, sheet, players, title, stamp, edition }, pixels) {
    const canvas = this.#canvas;
    if (canvas.width !== width || canvas.height !== height)
      Object.assign(canvas, { width, height });
    place(canvas, [0, 0, width / scale, height / scale], this.#magnified);
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    this.#axes = axes;
    const isChosen = edition !== this.edition;
    Object.assign(this, { stamp, edition, paintedAt: Date.now() / 1000 });
    delete this.element.dataset.outdated;
    if (sheet && !this.#sheet) {
      this.#sheet = new Sheet(this.key, (chosen) => this.#send("rows", { panel: this.key, chosen }));
      this.actions.after(this.#sheet.element);
    }
    if (this.#sheet) this.#sheet.element.hidden = !sheet;
    if (sheet) place(this.#sheet.element, sheet, this.#magnified);
    this.#media.show(players, isChosen);
    this.#title.hidden = !title;
    if (title) place(this.#title, title, this.#magnified);
    this.element.classList.add("painted");
    this.element.ariaLabel = [titleOf(this.key), summary].filter(Boolean).join(": ");
  }

  dropPicture() {
    this.#canvas.width = this.#canvas.height = 0;
    this.element.classList.remove("painted");
    this.#media.show([]);
    this.#sheet?.element.remove();
    this.#sheet = this.stamp = this.edition = undefined;
  }

  showRows(rows, choice) {
    this.chooseRows(choice);
    if (rows) this.#sheet?.show(rows);
  }

  chooseRows(choice) {
    this.#sheet?.choose(choice);
  }

  showReading(reading) {
    if (this.key[1] === "scalar") return; // those are read in the browser
    if (reading && this.pointer) this.readout.showAt(reading, undefined, this.pointer);
    else this.readout.hide();
  }

  /** Reads values without a pointer. */
  moveCursor(right, down) {
    if (this.#sheet) return this.#sheet.scroll(right, down);
    const [left, top, width, height] = this.#axes[0]?.area ?? [12, 36, 200, 200];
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
    return this.#axes.find(({ area }) => holds(area, point));
  }

  #aim(point) {
    this.#cursor = point;
    if (this.key[1] === "scalar") this.element.dispatchEvent(new Event("aim", { bubbles: true }));
    else if (!this.#sheet) this.#send("hover", point ? { panel: this.key, at: point } : {});
    if (point) this.#media.prepare();
    else this.showReading(null);
  }

  #push(event) {
    const start = this.#pointOf(event);
    const axes = this.#axesAt(start);
    if (axes && event.button < 2 && !event.target.closest("button")) {
      this.#drag = { axes, start, pans: event.shiftKey || event.button === 1 || axes.scrolls || axes.turns };
      this.element.setPointerCapture(event.pointerId);
      this.readout.hide();
    }
  }

  #move(event) {
    const end = this.#pointOf(event);
    if (!this.#drag) {
      this.element.classList.toggle("zoomable", this.#axesAt(end)?.scrolls === false);
      this.element.classList.toggle("turnable", this.#axesAt(end)?.turns === true);
      this.#aim(event.target.closest(".player, .screen") ? null : end);
    } else if (this.#drag.pans) {
      if (!this.#media.turn(this.#drag, end)) this.#send("drag", { panel: this.key, ...this.#drag, end });
    } else {
      const { axes, start } = this.#drag;
      const [left, top, width, height] = axes.area;
      const across = stretch(left, width, start[0], end[0]);
      const down = stretch(top, height, start[1], end[1]);
      this.#selection.hidden = across[1] === width && down[1] === height;
      place(this.#selection, [across[0], down[0], across[1], down[1]], this.#magnified);
    }
  }

  #release(event) {
    const end = this.#pointOf(event);
    if (this.#drag && (!this.#drag.pans || this.#drag.axes.turns)) {
      this.#send("drag", { panel: this.key, ...this.#drag, end });
    }
    this.#endDrag(String(end) !== String(this.#drag?.start));
  }

  #endDrag(hasMoved) {
    this.#media.endTurn(hasMoved);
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
