// The form for an enlarged image's masks and boxes.

import { betweenClicks } from "./clicks.js";
import { html, required, setText } from "./elements.js";
import { badgeOf } from "./placing.js";

/** @import { Chosen, Offered } from "./messages.js" */

export class OverlayForm {
  #root = required("overlays");
  #opacity = /** @type {HTMLInputElement} */ (required("opacity"));
  #threshold = /** @type {HTMLInputElement} */ (required("threshold"));
  /** @type {Map<string, HTMLLabelElement>} */
  #toggles = new Map();
  /** @type {Chosen | undefined} */
  #chosen;
  #send;

  /** @param {(chosen: Partial<Chosen>) => void} send */
  constructor(send) {
    this.#send = send;
    this.#root.onchange = (event) => event.stopPropagation(); // the form's own fields are styles
    this.#root.oninput = (event) => event.stopPropagation();
    this.#opacity.oninput = () => this.#choose({ opacity: this.#opacity.valueAsNumber });
    this.#threshold.oninput = () => this.#choose({ threshold: this.#threshold.valueAsNumber });
    required("all-classes").onclick = () => this.#choose({ hidden_classes: [] });
    required("no-classes").onclick = () => {
      const boxes = [...required("classes").querySelectorAll("input")];
      this.#choose({ hidden_classes: boxes.map((box) => box.value) });
    };
  }

  /** @param {Offered | null | undefined} offered */
  show(offered) {
    this.#root.hidden = !offered;
    this.#chosen = offered?.chosen;
    if (offered) betweenClicks(this, () => this.#fill(offered));
  }

  reset() {
    if (!this.#root.hidden) this.#send({});
  }

  /** @param {Offered} offered */
  #fill({ layers, classes, masks, scores, chosen: told }) {
    const chosen = this.#chosen ?? told; // A click may have changed it since that was told.
    const known = this.#toggles;
    this.#toggles = new Map();
    const lists = {
      layers: layers.map((name) => this.#toggle(known, "hidden_layers", name, "")),
      classes: classes.map(([name, colour]) => this.#toggle(known, "hidden_classes", name, colour)),
    };
    for (const [id, labels] of Object.entries(lists)) {
      const list = required(id);
      const isSame = (/** @type {Element} */ label, /** @type {number} */ n) =>
        label === list.children[n];
      if (labels.length !== list.children.length || !labels.every(isSame))
        list.replaceChildren(...labels);
    }
    const [low, high] = scores ?? [0, 1];
    const [min, max] = [Math.floor(Math.min(low, 0)), Math.ceil(Math.max(high, 1))];
    Object.assign(this.#threshold, { min, max, step: max - min > 20 ? 1 : 0.01 });
    showSlider(this.#opacity, chosen.opacity, masks);
    showSlider(this.#threshold, chosen.threshold, Boolean(scores || chosen.threshold));
  }

  /**
   * @param {Map<string, HTMLLabelElement>} known
   * @param {"hidden_layers" | "hidden_classes"} field
   * @param {string} name
   * @param {string} colour
   */
  #toggle(known, field, name, colour) {
    const key = JSON.stringify([field, name, colour]);
    const made = () =>
      html(
        "label",
        {},
        html("input", { type: "checkbox", value: name }),
        colour ? badgeOf(name, colour) : name,
      );
    const label = known.get(key) ?? made();
    const box = /** @type {HTMLInputElement} */ (label.firstChild);
    box.checked = !this.#chosen?.[field].includes(name);
    box.onchange = () => {
      const others = this.#chosen?.[field].filter((other) => other !== name) ?? [];
      this.#choose({ [field]: box.checked ? others : [...others, name] });
    };
    this.#toggles.set(key, label);
    return label;
  }

  /** @param {Partial<Chosen>} change */
  #choose(change) {
    if (!this.#chosen) return;
    const before = JSON.stringify(this.#chosen);
    this.#chosen = { ...this.#chosen, ...change };
    if (JSON.stringify(this.#chosen) === before) return;
    for (const name of /** @type {const} */ (["opacity", "threshold"])) {
      setText(required(name).nextElementSibling, String(this.#chosen[name]));
    }
    this.#send(this.#chosen);
  }
}

/**
 * @param {HTMLInputElement} slider
 * @param {number} value
 * @param {boolean} applies
 */
function showSlider(slider, value, applies) {
  slider.valueAsNumber = value;
  setText(slider.nextElementSibling, String(value));
  if (slider.parentElement) slider.parentElement.hidden = !applies;
}
