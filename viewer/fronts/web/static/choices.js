// The controls for pins, outliers, linked panels and what is on x.

import { html, required, setText } from "./elements.js";

const BUILT_IN = ["step", "time"];

/** @typedef {{style?: {x?: string, outliers?: string}, linked?: boolean, pinned?: unknown[]}} View */

/** A list of what can be on x. It is filled only when it is used, as names may be thousands. */
export class AxisChoice {
  /** @type {string[]} */
  static names = [];
  /** @type {string[] | undefined} */
  #listed;
  #select;
  #prefix;

  /**
   * @param {HTMLSelectElement} select
   * @param {string} prefix of each option's text
   */
  constructor(select, prefix = "") {
    this.#select = select;
    this.#prefix = prefix;
    select.replaceChildren(...BUILT_IN.map((name) => this.#option(name)));
    for (const type of ["pointerenter", "pointerdown", "focus"]) {
      select.addEventListener(type, () => this.#fill());
    }
  }

  /** @param {string} chosen */
  show(chosen = "step") {
    const select = this.#select;
    if (select.value === chosen) return;
    if (![...select.options].some(({ value }) => value === chosen))
      select.add(this.#option(chosen));
    select.value = chosen;
  }

  #fill() {
    if (this.#listed === AxisChoice.names) return;
    this.#listed = AxisChoice.names;
    const [chosen, options] = [this.#select.value, new DocumentFragment()];
    for (const name of new Set([...BUILT_IN, ...this.#listed])) options.append(this.#option(name));
    this.#select.replaceChildren(options);
    this.show(chosen);
  }

  /** @param {string} name */
  #option(name) {
    return html("option", { value: name }, this.#prefix + name);
  }
}

export class Choices {
  #axis;
  /** @type {View} */
  #view = {};

  /** @param {(type: string, content: object) => void} send */
  constructor(send) {
    const restyle = (/** @type {object} */ options) => send("restyle", { panel: null, options });
    const select = /** @type {HTMLSelectElement} */ (required("axis"));
    this.#axis = new AxisChoice(select, "x: ");
    select.onchange = () => restyle({ x: select.value });
    required("link").onclick = () => send("key", { key: "x" });
    required("outliers").onclick = () =>
      restyle({ outliers: this.#view.style?.outliers === "ignore" ? null : "ignore" });
    required("fold").onclick = () => {
      required("fold").ariaExpanded = `${required("fold").ariaExpanded !== "true"}`;
    };
  }

  /** @param {View} view */
  showView(view) {
    this.#view = view;
    this.#axis.show(view.style?.x);
    required("link").ariaPressed = `${Boolean(view.linked)}`;
    required("outliers").ariaPressed = `${view.style?.outliers === "ignore"}`;
  }

  /** @param {{key: unknown, element: HTMLElement}[]} panels */
  showPins(panels) {
    const pinned = new Set(this.#view.pinned?.map((key) => JSON.stringify(key)));
    for (const { key, element } of panels) {
      setText(element.querySelector(".pin"), pinned.has(JSON.stringify(key)) ? "Unpin" : "Pin");
    }
  }

  /** @param {unknown} key of the enlarged panel */
  showEnlargedPin(key) {
    const isPinned = this.#view.pinned?.some(
      (each) => JSON.stringify(each) === JSON.stringify(key),
    );
    required("detail-pin").ariaPressed = `${Boolean(isPinned)}`;
  }
}
