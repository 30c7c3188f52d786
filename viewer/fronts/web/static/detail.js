// The enlarged panel, with its options.

import { byId, element, setValue, showNotice, showSmoothing, smoothingOf } from "./dom.js";
import { Panel, idOf } from "./panel.js";

/** Null for an empty field. Throws where the text is no number. */
function numberIn(field) {
  const text = field.value
    .trim()
    .replace("−", "-")
    .replace(/[\s_]|,(?=\d{3}(\D|$))/g, "");
  if (text && !Number.isFinite(Number(text))) {
    throw new RangeError(`“${field.value}” is not a number. Write it like 1500, 0.25 or 1e-4.`);
  }
  return text ? Number(text) : null;
}

export class Detail {
  /** Null while it is closed. */
  panel = null;
  #dialog = byId("detail");
  #form = byId("options");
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
      const options = this.#detail.options.filter((option) => option !== "panel");
      this.#restyle(Object.fromEntries(options.map((option) => [option, null])));
      this.#forgetFields();
      this.show(this.#detail);
    };
  }

  show(detail) {
    const { panel: key, names, options, style, frames, place, suffixes } = (this.#detail = detail);
    if (idOf(key) !== idOf(this.panel?.key ?? null)) this.#switchTo(key);
    if (!key) return;
    const fields = this.#form.elements;
    for (const row of this.#form.querySelectorAll("[data-option]")) {
      row.hidden = !options.includes(row.dataset.option);
    }
    byId("split").hidden = names.length < 2;
    byId("reset").hidden = !options.length;
    byId("frames").hidden = frames < 2;
    fields.frame.max = Math.max(0, frames - 1);
    setValue(fields.frame, place);
    fields.frame.nextElementSibling.value =
      place + 1 < frames ? `−${frames - 1 - place}` : "latest";
    showSmoothing(fields.smoothing, style.smoothing);
    const values = { x: "step", last: "", trend: 0, workers: "auto", cmap: "" };
    for (const [name, absent] of Object.entries(values))
      setValue(fields[name], style[name] || absent);
    for (const name of ["xscale", "yscale"]) setValue(fields[name], style[name] === "log");
    setValue(fields.history, style.history ?? true);
    for (const name of ["xlim", "ylim"]) {
      fields[name].forEach((field, end) => setValue(field, style[name]?.[end] ?? ""));
    }
    this.#offerSaves(key, suffixes);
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
    } else if (name === "names") {
      if (value) this.#send("combine", { panel: this.panel.key, names: value });
      field.value = "";
    } else {
      const readers = {
        smoothing: () => smoothingOf(field),
        xscale: () => (checked ? "log" : "linear"),
        yscale: () => readers.xscale(),
        xlim: () => [...this.#form.elements[name]].map(numberIn),
        ylim: () => readers.xlim(),
        last: () => numberIn(field) ?? 0,
        trend: () => numberIn(field),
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
