// The sections of panels, and which panels are in sight.

import { byId, element } from "./dom.js";
import { globButtons, offerGlob } from "./globs.js";
import { Panel, idOf } from "./panel.js";

const NARROWEST_PANEL = 336;
const GAP = 10;
const MOST_PICTURES = 120; // those out of sight are kept too, for when the viewer is gone

/** Leaves alone what is in its place, since moving an element cancels a click that has begun on it. */
function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

export class Grid {
  #root = byId("grid");
  #panels = new Map();
  #sections = [];
  #inSight = new Set();
  #painted = new Set(); // least recently first
  #observer;
  #width;
  #send;
  #onChange;

  /** `onChange` is called when other panels, or other sizes, are in sight. */
  constructor(send, onChange) {
    this.#send = send;
    this.#onChange = onChange;
    this.#observer = new IntersectionObserver((seen) => this.#notice(seen), {
      rootMargin: "100px",
    });
    addEventListener("resize", () => this.#fit());
    new ResizeObserver(() => this.#root.clientWidth !== this.#width && this.#fit()).observe(this.#root);
  }

  get keys() {
    return [...this.#panels.values()].map((panel) => panel.key);
  }

  get panels() {
    return [...this.#panels.values()];
  }

  get inSight() {
    return [...this.#inSight];
  }

  find(key) {
    return this.#panels.get(idOf(key));
  }

  arrange(sections) {
    const [known, focused] = [this.#panels, document.activeElement];
    const earlier = new Set(known.values());
    this.#panels = new Map();
    const titled = new Map(this.#sections.map(({ title, section }) => [title, section]));
    this.#sections = sections.map(([title, keys]) => {
      const section = titled.get(title) ?? element("section", {}, element("h2", {}, title || "other"));
      const children = [section.firstChild];
      titled.delete(title);
      for (const key of keys) {
        const panel = known.get(idOf(key)) ?? this.#newPanel(key);
        known.delete(idOf(key));
        this.#panels.set(idOf(key), panel);
        children.push(panel.element);
      }
      return { title, section, children, span: keys.length };
    });
    const wasInUse = [...known.values()].some((gone) => gone.element.matches(":hover, :focus-within"));
    for (const gone of known.values()) {
      this.#observer.unobserve(gone.element);
      this.#inSight.delete(gone);
      this.#painted.delete(gone);
    }
    for (const { section, children } of this.#sections) setChildren(section, children);
    setChildren(this.#root, this.#sections.map(({ section }) => section));
    if (focused?.panel) focused.focus({ preventScroll: true });
    this.#fit();
    // The panel of a glob stands near the top, which may be far from the one that it has replaced.
    const gathered = this.panels.find((panel) => panel.key[1] === "glob" && !earlier.has(panel));
    if (wasInUse) gathered?.element.focus();
  }

  paint(tile, pixels) {
    const panel = this.find(tile.panel);
    if (!panel) return;
    panel.paint(tile, pixels);
    panel.actions.firstChild.hidden = !tile.zoomed;
    offerGlob(panel.actions.querySelector(".gather"), tile.glob, this.#send);
    this.#painted.delete(panel);
    this.#painted.add(panel);
    for (const oldest of this.#painted) {
      if (this.#painted.size <= MOST_PICTURES) break;
      if (!this.#inSight.has(oldest) && this.#painted.delete(oldest)) oldest.dropPicture();
    }
  }

  /** To the nearest panel in that direction. */
  moveFocus(from, right, down) {
    const here = from.element.getBoundingClientRect();
    let [nearest, shortest] = [from, Infinity];
    for (const panel of this.#panels.values()) {
      const there = panel.element.getBoundingClientRect();
      const [x, y] = [there.left - here.left, there.top - here.top];
      const along = x * right + y * down;
      const distance = along + Math.abs(right ? 10 * y : x / 2);
      if (along > 1 && distance < shortest) [nearest, shortest] = [panel, distance];
    }
    nearest.element.focus();
  }

  #newPanel(key) {
    const panel = new Panel(key, this.#send);
    const action = (text, title, type, content) =>
      element("button", { title, tabIndex: -1, onclick: () => this.#send(type, content) }, text);
    panel.actions.append(
      action("Reset zoom", "Or double-click (z)", "unzoom", { panel: key }),
      element("button", { title: "Keep it at the top (i)", tabIndex: -1 }, "Pin"),
      element("button", { className: "remove", title: "Remove this expression's panel", tabIndex: -1, hidden: true }, "Remove"),
      action("Enlarge", "With options and saving (Enter)", "enlarge", { panel: key }),
    );
    panel.actions.firstChild.hidden = true;
    panel.actions.children[1].className = "pin";
    panel.actions.children[1].after(...globButtons(key, this.#send));
    this.#observer.observe(panel.element);
    return panel;
  }

  /** Whole pixels, so that pictures stay sharp. Small sections share a row. */
  #fit() {
    const room = (this.#width = this.#root.clientWidth) + GAP;
    const most = Math.max(1, Math.floor(room / (NARROWEST_PANEL + GAP)));
    const columns = Math.min(most, Math.max(2, this.#panels.size));
    const width = Math.floor(room / columns) - GAP;
    const height = Math.round(Math.min(Math.max(0.68 * width, 250), 440));
    this.#root.style.gridTemplateColumns = `repeat(${columns}, ${width}px)`;
    this.#root.style.setProperty("--panel-height", `${height}px`);
    for (const { section, span } of this.#sections) {
      section.style.gridColumn = `span ${Math.min(span, columns)}`;
    }
    this.#onChange();
  }

  #notice(entries) {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting && target.isConnected) this.#inSight.add(target.panel);
      else this.#inSight.delete(target.panel);
    }
    this.#onChange();
  }
}
