// Shows a reading: marks on the lines, and a box of text.

import { html } from "./elements.js";
import { badgeOf, place } from "./placing.js";

/** @import { Box, Reading } from "./messages.js" */

export class Readout {
  element = html("div");
  #magnified;

  /** @param {number} magnified CSS pixels in a logical one */
  constructor(magnified) {
    this.#magnified = magnified;
    this.element.role = "tooltip";
  }

  hide() {
    this.element.replaceChildren();
  }

  /**
   * Shows the reading beside the pointer, and within the window.
   * @param {Reading} reading
   * @param {Box | undefined} area
   * @param {number[]} pointer
   */
  showAt(reading, area, pointer) {
    const box = this.#show(reading, area, "reading");
    const corner = this.element.getBoundingClientRect();
    const [x, y] = [corner.left, corner.top].map((at, n) => at + pointer[n] * this.#magnified);
    const fits = x + 32 + box.offsetWidth < innerWidth;
    const left = Math.max(0, fits ? x + 16 : x - 16 - box.offsetWidth);
    place(box, [left, Math.max(0, Math.min(y + 12, innerHeight - box.offsetHeight - 4))]);
  }

  /**
   * Shows a linked reading within the panel, on the side that the cursor is not on.
   * @param {Reading} reading
   * @param {Box} area
   */
  showLinked(reading, area) {
    const box = this.#show(reading, area, "reading linked");
    const [left, top, width] = area;
    const isOnRight = (reading.cursor ?? 0) < left + width / 2;
    box.style.setProperty(isOnRight ? "right" : "left", "6px");
    box.style.top = `${top * this.#magnified}px`;
  }

  /**
   * @param {Reading} reading
   * @param {Box | undefined} area
   * @param {string} className
   */
  #show({ title, entries, marks, notes = [], cursor }, area, className) {
    const shapes = marks.map(({ x, y, colour }) => {
      const mark = html("div", { className: "mark" });
      place(mark, [x, y], this.#magnified);
      mark.style.background = colour;
      return mark;
    });
    const [left, top, width, height] = area ?? [0, 0, 0, 0];
    if (area && cursor !== undefined && cursor > left - 1 && cursor < left + width + 1) {
      shapes.unshift(html("div", { className: "cursor" }));
      place(shapes[0], [cursor, top, 1, height], this.#magnified);
    }
    const rows = entries.map(({ label, colour, text, aside }) => {
      const badge = label && colour ? badgeOf(label, colour) : "";
      return html(
        "div",
        { className: "entry" },
        badge,
        html("span", { className: "value" }, text),
        html("small", {}, aside ?? ""),
      );
    });
    const said = notes.map((note) => html("div", { className: "note" }, note));
    const box = html("div", { className }, html("b", {}, title), ...rows, ...said);
    this.element.replaceChildren(...shapes, box);
    return box;
  }
}
