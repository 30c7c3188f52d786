// The enlarged panel, with its options.

import { AxisChoice } from "./choices.js";
import { byId, element, setValue, showNotice, showSmoothing, smoothingOf } from "./dom.js";
import { offerGlob } from "./globs.js";
import { numberFrom, wholeFrom } from "./numerals.js";
import { OverlayForm } from "./overlays.js";
import { Panel, idOf } from "./panel.js";

export class Detail {
  /** Null while it is closed. */
  panel = null;
  #dialog = byId("detail");
  #form = byId("options");
  #axis = new AxisChoice(this.#form.elements.x);
  #overlays = new OverlayForm((chosen) => this.#send("overlay", { panel: this.panel.key, chosen }));
  #detail;
  #send;
  #onChange;
  #saveAddress;

  constructor(send, onChange, saveAddress) {
    this.#send = send;
    this.#onChange = onChange;
    this.#saveAddress = saveAddress;
    this.#dialog.oncancel = byId("close").onclick = () => this.#leave();
    this.#dialog.addEventListener("mousedown", (event) => this.#isOutside(event) && this.#leave());
    this.#form.onsubmit = (event) => event.preventDefault();
    this.#form.oninput = this.#form.onchange = ({ type, target }) => {
      if (type === (target.type === "range" ? "input" : "change")) this.#apply(target);
    };
    byId("split").onclick = () => this.#restyle({ panel: "" });
    byId("reset").onclick = () => {
      const options = this.#detail.options.filter((option) => !["panel", "together"].includes(option));
      this.#restyle(Object.fromEntries(options.map((option) => [option, null])));
      this.#overlays.reset();
      this.#forgetFields();
      this.show(this.#detail);
    };
  }

  /** A late answer does not have all that the user has done, so it must not set the fields. */
  show(detail, isLate = false) {
    if (isLate && idOf(detail.panel) !== idOf(this.panel?.key ?? null)) return;
    const { panel: key, is_shared: isShared, glob, options, style, frames, place, step, captions, suffixes } = (this.#detail = detail);
    if (idOf(key) !== idOf(this.panel?.key ?? null)) this.#switchTo(key);
    if (!isLate) this.#overlays.show(detail.overlays);
    if (!key) return;
    const fields = this.#form.elements;
    for (const row of this.#form.querySelectorAll("[data-option]")) {
      row.hidden = !options.includes(row.dataset.option);
    }
    byId("split").hidden = !isShared;
    offerGlob(byId("gather"), glob, this.#send);
    byId("reset").hidden = !options.length;
    byId("frames").hidden = byId("frame-step").hidden = byId("captions").hidden = frames < 2;
    fields.frame.max = Math.max(0, frames - 1);
    const texts = captions.map(([label, text]) => (label ? `${label}: ${text}` : text));
    byId("captions").textContent = texts.join("\n");
    fields.frame.ariaValueText = texts.join(", ");
    this.#offerSaves(key, suffixes);
    if (isLate) return;
    delete fields.frame.shown; // the user may have moved it to where the viewer has no frame
    setValue(fields.frame, place);
    setValue(fields.step, step);
    this.#axis.show(style.x);
    setValue(fields.outliers, style.outliers === "ignore");
    showSmoothing(fields.smoothing, style.smoothing);
    const values = { last: "", trend: 0, workers: "auto", cmap: "", together: "heatmap", relative: false };
    for (const [name, absent] of Object.entries(values))
      setValue(fields[name], style[name] || absent);
    for (const name of ["xscale", "yscale"]) setValue(fields[name], style[name] === "log");
    setValue(fields.history, style.history ?? key[1] !== "table");
    for (const name of ["xlim", "ylim", "rows"]) {
      fields[name].forEach((field, end) => setValue(field, style[name]?.[end] ?? ""));
    }
  }

  #offerSaves(key, suffixes) {
    const saves = byId("saves");
    const addresses = suffixes.map((as) => this.#saveAddress({ name: key[0], kind: key[1], as }));
    // Links that were replaced with each frame could not be clicked.
    if (saves.querySelector("a")?.href === addresses[0].href) return;
    const links = suffixes.map((suffix, n) =>
      element("a", { className: "button", href: addresses[n], download: "" }, suffix.toUpperCase()),
    );
    saves.replaceChildren(saves.firstChild, ...links);
  }

  /** What the viewer refused is still in them. */
  #forgetFields() {
    for (const field of this.#form.elements) delete field.shown;
  }

  #switchTo(key) {
    this.#overlays.show(null);
    this.#forgetFields();
    this.panel = key && new Panel(key, this.#send, { isEnlarged: true });
    byId("stage").replaceChildren(this.panel?.element ?? "");
    if (!key) this.#dialog.close();
    else if (!this.#dialog.open) this.#dialog.showModal();
    this.panel?.element.focus();
    this.#onChange();
  }

  /** Closes at once, so that it works without the viewer too. */
  #leave() {
    this.#send("enlarge", { panel: null });
    this.#switchTo(null);
  }

  #isOutside({ target, clientX: x, clientY: y }) {
    const { left, top, right, bottom } = this.#dialog.getBoundingClientRect();
    return target === this.#dialog && (x < left || x > right || y < top || y > bottom);
  }

  #restyle(options) {
    this.#send("restyle", { panel: this.panel.key, options });
  }

  #apply(field) {
    const { name, value, checked } = field;
    if (name === "frame") {
      this.#send("turn", { panel: this.panel.key, place: field.valueAsNumber });
    } else if (name === "step") {
      try {
        const step = wholeFrom(value);
        delete field.shown; // the answer may be the step that it had before
        if (step !== null) this.#send("step", { panel: this.panel.key, step });
      } catch (error) {
        showNotice(error.message);
      }
    } else if (name === "together") {
      this.#send("gather", { glob: this.panel.key[0], together: value });
    } else if (name === "glob") {
      if (value) this.#send("gather", { glob: value.trim(), together: "heatmap" });
      field.value = "";
    } else if (name === "names") {
      if (value) this.#send("combine", { panel: this.panel.key, names: value });
      field.value = "";
    } else {
      const readers = {
        smoothing: () => smoothingOf(field),
        xscale: () => (checked ? "log" : "linear"),
        yscale: () => readers.xscale(),
        xlim: () => [...this.#form.elements[name]].map((each) => numberFrom(each.value)),
        ylim: () => readers.xlim(),
        rows: () => readers.xlim(),
        relative: () => checked,
        last: () => numberFrom(value, true) ?? 0,
        trend: () => Number(value),
        x: () => value,
        outliers: () => (checked ? "ignore" : "show"),
        history: () => checked,
      };
      try {
        this.#restyle({ [name]: name in readers ? readers[name]() : value.trim() || null });
      } catch (error) {
        showNotice(error.message);
      }
    }
  }
}
