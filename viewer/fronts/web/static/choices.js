// The buttons that change the view, and the lists of what is on x.
// A button sends the state that is wanted, and not a toggle, so it cannot drift; see foreseen.js.

import { html, required, setText } from "./elements.js";

const BUILT_IN = ["step", "time"];

/** @import { PanelKey, Switch, View } from "./messages.js" */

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
  #send;
  /** @type {View} */
  #view = {};
  /** @type {{key: PanelKey, element: HTMLElement}[]} */
  #panels = [];
  #switches = [...document.querySelectorAll("button")].flatMap((button) => {
    const option = /** @type {Switch | undefined} */ (button.dataset.switch);
    return option ? [{ button, option }] : [];
  });

  /** @param {(type: string, content: object) => void} send */
  constructor(send) {
    this.#send = send;
    const restyle = (/** @type {object} */ options) => send("restyle", { panel: null, options });
    const select = /** @type {HTMLSelectElement} */ (required("axis"));
    this.#axis = new AxisChoice(select, "x: ");
    select.onchange = () => restyle({ x: select.value });
    for (const { button, option } of this.#switches) {
      button.onclick = () => send("switch", { option, on: !this.#view[option] });
    }
    required("log").onclick = () =>
      restyle({ yscale: this.#view.style?.yscale === "log" ? null : "log" });
    required("outliers").onclick = () =>
      restyle({ outliers: this.#view.style?.outliers === "ignore" ? null : "ignore" });
    required("fold").onclick = () => {
      required("fold").ariaExpanded = `${required("fold").ariaExpanded !== "true"}`;
    };
  }

  /** @param {View} view */
  showView(view) {
    const hasOtherPins = JSON.stringify(view.pinned) !== JSON.stringify(this.#view.pinned);
    this.#view = view;
    this.#axis.show(view.style?.x ?? undefined);
    for (const { button, option } of this.#switches) {
      button.ariaPressed = `${Boolean(view[option])}`;
    }
    required("show-profile").ariaPressed = `${Boolean(view.profile?.is_open)}`;
    required("log").ariaPressed = `${view.style?.yscale === "log"}`;
    required("outliers").ariaPressed = `${view.style?.outliers === "ignore"}`;
    if (hasOtherPins) this.showPins(this.#panels);
  }

  /** @param {{key: PanelKey, element: HTMLElement}[]} panels */
  showPins(panels) {
    this.#panels = panels;
    for (const { key, element } of panels) {
      const button = /** @type {HTMLElement} */ (element.querySelector(".pin"));
      setText(button, this.#armPin(button, key) ? "Unpin" : "Pin");
    }
  }

  /** @param {PanelKey | undefined} key of the enlarged panel */
  showEnlargedPin(key) {
    const button = required("detail-pin");
    if (key) button.ariaPressed = `${this.#armPin(button, key)}`;
  }

  /**
   * Has the button pin the panel, or unpin it. Returns whether it is pinned now.
   * @param {HTMLElement} button
   * @param {PanelKey} panel
   */
  #armPin(button, panel) {
    const id = JSON.stringify(panel);
    const isPinned = (this.#view.pinned ?? []).some((key) => JSON.stringify(key) === id);
    button.onclick = () => this.#send("pin", { panel, on: !isPinned });
    return isPinned;
  }
}
