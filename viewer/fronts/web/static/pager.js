// Turns the pages of panels, if there are too many to list at once.

import { html, setText } from "./elements.js";

/** @param {number} count */
const grouped = (count) => count.toLocaleString("en-US");

export class Pager {
  #page = 0;
  #last = 0;
  #bars;

  /** @param {(type: string, content: object) => void} send */
  constructor(send) {
    this.#bars = [...document.querySelectorAll("nav")].map((bar, _, [top]) => {
      const button = (/** @type {string} */ text, /** @type {number} */ step) => {
        const onclick = () => {
          send("page", { number: Math.max(0, Math.min(this.#page, this.#last) + step) });
          top.scrollIntoView({ block: "end" });
        };
        return html("button", { onclick }, text);
      };
      const parts = { earlier: button("Earlier", -1), later: button("Later", 1), text: html("span") };
      bar.append(...Object.values(parts));
      return { bar, ...parts };
    });
  }

  /** @param {{page?: number}} view */
  showView({ page = 0 }) {
    this.#page = page;
  }

  /** @param {{page: number, size: number, count: number}} paging */
  show({ page, size, count }) {
    this.#last = Math.max(0, Math.ceil(count / size) - 1);
    const range = `${grouped(page * size + 1)}–${grouped(Math.min(count, (page + 1) * size))}`;
    const hint = "Filter them, or point at one and click All to see its like in one panel.";
    for (const { bar, earlier, later, text } of this.#bars) {
      bar.hidden = count <= size;
      earlier.disabled = page === 0;
      later.disabled = (page + 1) * size >= count;
      setText(text, `Panels ${range} of ${grouped(count)}. ${hint}`);
    }
  }
}
