// A button that opens a searchable list of checkboxes.

import { html, setText } from "./elements.js";

/** @typedef {{label: string, choices: [id: string, text: string][]}} Item */

const MOST_ITEMS = 100;

export class Chooser {
  #opener = html("summary", { className: "button" });
  #search = html("input", { type: "search", placeholder: "Find", spellcheck: false });
  #list = html("div", { className: "items" });
  #menu = html("div", { className: "menu" }, this.#search, this.#list);
  element = html("details", { className: "chooser" }, this.#opener, this.#menu);
  /** @type {Item[]} */
  #items = [];
  /** @type {string[]} */
  #chosen = [];
  #listed = "";
  #title;
  #choose;

  /**
   * @param {string} title
   * @param {(ids: string[] | null) => void} choose null asks for the default
   * @param {string} reset the text of the button for that
   */
  constructor(title, choose, reset) {
    this.#title = title;
    this.#choose = choose;
    this.#search.ariaLabel = `Find in ${title}`;
    this.#menu.append(html("button", { onclick: () => choose(null) }, reset));
    this.#search.oninput = this.element.ontoggle = () => this.#fill();
    this.element.onkeydown = (event) => {
      if (event.key !== "Escape" || !this.element.open) return;
      event.stopPropagation();
      this.element.open = false;
      this.#opener.focus();
    };
    for (const type of ["pointerdown", "focusin"]) {
      addEventListener(type, (event) => {
        if (!event.composedPath().includes(this.element)) this.element.open = false;
      });
    }
  }

  /**
   * @param {Item[]} items
   * @param {string[]} chosen
   * @param {string} summary of what is chosen
   */
  show(items, chosen, summary = "") {
    [this.#items, this.#chosen] = [items, chosen];
    setText(this.#opener, summary ? `${this.#title}: ${summary}` : this.#title);
    this.#opener.classList.toggle("chosen", Boolean(summary));
    this.#fill();
  }

  #fill() {
    if (!this.element.open) return;
    const wanted = this.#search.value.trim().toLowerCase();
    const found = this.#items.filter(({ label }) => label.toLowerCase().includes(wanted));
    const items = found.slice(0, MOST_ITEMS);
    if (this.#listed !== (this.#listed = JSON.stringify([items, found.length]))) {
      const more = found.length - items.length;
      const note = more ? `and ${more} more; type to find them` : found.length ? "" : "none";
      this.#list.replaceChildren(...items.map((item) => this.#row(item)), note);
    }
    for (const box of this.#list.querySelectorAll("input")) {
      box.checked = this.#chosen.includes(box.value);
    }
  }

  /** @param {Item} item */
  #row({ label, choices }) {
    const boxes = choices.map(([value, text]) => {
      const box = html("input", { type: "checkbox", value, ariaLabel: `${text} ${label}`.trim() });
      box.onchange = () => {
        this.#chosen = this.#chosen.filter((id) => id !== value).concat(box.checked ? [value] : []);
        this.#choose(this.#chosen);
      };
      return html("label", {}, box, text || label);
    });
    return html("div", {}, choices.length > 1 ? html("span", {}, label) : "", ...boxes);
  }
}
