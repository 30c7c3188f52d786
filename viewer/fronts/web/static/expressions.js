// The field in which an expression is typed to get a panel, and the buttons that remove one.

import { required, setText } from "./elements.js";

/** @import { PanelKey } from "./messages.js" */

export class Expressions {
  #field = /** @type {HTMLInputElement} */ (required("expression"));
  #mistake = required("expression-mistake");
  #send;

  /** @param {(type: string, content: object) => void} send */
  constructor(send) {
    this.#send = send;
    this.#field.oninput = () => this.#field.value || this.#clear();
    this.#field.onkeydown = ({ key, isComposing }) => {
      const text = this.#field.value;
      if (key === "Enter" && text.trim() && !isComposing) send("derive", { text, on: true });
      if (key !== "Escape") return;
      this.#clear();
      this.#field.blur();
    };
  }

  /** @param {{text: string, mistake: string}} answer to the text that was sent */
  showAnswer({ text, mistake }) {
    setText(this.#mistake, mistake);
    if (mistake) return;
    if (this.#field.value === text) this.#clear();
    scrollTo({ top: 0 });
  }

  /**
   * Shows a panel's Remove button if it is that of an expression.
   * @param {Element | null} button
   * @param {PanelKey | null | undefined} key
   * @param {string[]} expressions
   */
  offerRemoval(button, key, expressions = []) {
    if (!(button instanceof HTMLElement)) return;
    button.hidden = !(key?.[1] === "scalar" && expressions.includes(key[0]));
    button.onclick = () => this.#send("derive", { text: key?.[0], on: false });
  }

  #clear() {
    this.#field.value = "";
    setText(this.#mistake, "");
  }
}
