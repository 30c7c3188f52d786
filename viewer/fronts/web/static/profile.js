// The flame graph of a run. The viewer works out its boxes; see profile_pane.py.

import { html, required, setText } from "./elements.js";

/**
 * @typedef {object} Box a frame of the stack, with all that it calls
 * @property {number} depth
 * @property {number} start as a share of the graph's width
 * @property {number} share
 * @property {"own" | "library" | "wait"} kind
 * @property {string} name
 * @property {string} place
 * @property {string} source
 * @property {string} cost
 */

/** @typedef {{title: string, boxes: Box[]}} Graph each box comes after that of its caller */
/** @typedef {{is_open: boolean, run?: string | null, worker?: string | null}} Choice ProfileChoice in view.py */

/**
 * @typedef {object} Opened
 * @property {true} isOpen
 * @property {string | null} run
 * @property {string | null} worker
 * @property {[id: string, label: string][]} runs
 * @property {string[]} workers
 * @property {string} summary
 * @property {string} empty why there is no graph
 * @property {Graph[]} graphs
 */

const HINT = "Point at a box for its line, and click it to widen it. Zoom a plot to choose the steps.";

export class ProfilePane {
  #pane = required("profile");
  #button = required("show-profile");
  #runs = html("select", { ariaLabel: "Run" });
  #workers = html("select", { ariaLabel: "Worker" });
  #summary = html("span", { id: "profile-summary" });
  #graphs = html("div", { id: "profile-graphs" });
  #reading = html("div", { id: "profile-reading" }, HINT);
  /** @type {Graph[]} */
  #shown = [];
  #menus = "";
  /** The path of the box that has been widened, which outlasts new samples. */
  #widened = "";

  /** @param {(choice: Choice) => void} send */
  constructor(send) {
    const close = html("button", { ariaLabel: "Close the profile", title: "Close (Esc)" }, "×");
    const row = [html("b", {}, "Profile"), this.#runs, this.#workers, this.#summary, close];
    this.#pane.append(html("div", { className: "row" }, ...row), this.#graphs, this.#reading);
    this.#button.onclick = () => send({ is_open: this.#button.ariaPressed !== "true" });
    close.onclick = () => {
      this.#button.focus();
      send({ is_open: false });
    };
    this.#runs.onchange = () => send({ is_open: true, run: this.#runs.value });
    this.#workers.onchange = () =>
      send({ is_open: true, run: this.#runs.value, worker: this.#workers.value || null });
    this.#pane.onkeydown = (event) => {
      if (event.key !== "Escape") return;
      event.stopPropagation();
      if (this.#widened) this.#widen("");
      else close.click();
    };
  }

  /** @param {{isOpen: false} | Opened} news */
  show(news) {
    const wasHidden = this.#pane.hidden;
    this.#pane.hidden = !news.isOpen;
    if (!news.isOpen) return;
    this.#showMenus(news);
    setText(this.#summary, news.summary);
    this.#graphs.dataset.empty = news.empty;
    this.#shown = news.graphs;
    this.#draw();
    if (wasHidden) this.#pane.scrollIntoView({ block: "nearest" });
  }

  /** @param {Opened} news */
  #showMenus({ runs, workers, run, worker }) {
    const menus = JSON.stringify([runs, workers, run, worker]);
    if (menus === this.#menus) return; // A menu that is open must stay so.
    this.#menus = menus;
    this.#runs.replaceChildren(...runs.map(([value, label]) => html("option", { value }, label)));
    this.#workers.replaceChildren(
      html("option", { value: "" }, "Mean of all workers"),
      ...workers.map((value) => html("option", { value }, `Worker ${value}`)),
    );
    Object.assign(this.#runs, { value: run ?? "", hidden: runs.length < 2 });
    Object.assign(this.#workers, { value: worker ?? "", hidden: workers.length < 2 });
  }

  /** @param {string} path */
  #widen(path) {
    this.#widened = path === this.#widened ? "" : path;
    this.#draw();
  }

  #draw() {
    const focused = /** @type {HTMLElement | null} */ (document.activeElement)?.dataset.path;
    const scrolled = this.#graphs.scrollTop;
    this.#graphs.replaceChildren(
      ...this.#shown.flatMap((graph) => [
        ...(graph.title ? [html("p", {}, graph.title)] : []),
        this.#flames(graph),
      ]),
    );
    this.#graphs.scrollTop = scrolled;
    for (const button of focused ? this.#graphs.querySelectorAll("button") : []) {
      if (button.dataset.path === focused) button.focus({ preventScroll: true });
    }
  }

  /** @param {Graph} graph */
  #flames({ title, boxes }) {
    const callers = [title];
    const placed = boxes.map((box) => {
      const path = `${callers[box.depth] ?? ""}\n${box.name} ${box.place}`;
      callers[box.depth + 1] = path;
      return { box, path };
    });
    const widened = placed.find(({ path }) => path === this.#widened);
    const { start, share } = widened?.box ?? { start: 0, share: 1 };
    const isAbove = (/** @type {string} */ outer, /** @type {string} */ inner) =>
      `${inner}\n`.startsWith(`${outer}\n`);
    const inSight = placed.filter(
      ({ path }) => !widened || isAbove(path, widened.path) || isAbove(widened.path, path),
    );
    const flames = html("div", { className: "flames" });
    flames.style.setProperty("--rows", `${1 + Math.max(...inSight.map(({ box }) => box.depth))}`);
    for (const { box, path } of inSight) {
      const button = this.#box(box, path);
      button.style.left = `${Math.max(0, (box.start - start) / share) * 100}%`;
      button.style.width = `${Math.min(1, box.share / share) * 100}%`;
      button.style.setProperty("--depth", `${box.depth}`);
      button.ariaPressed = `${path === widened?.path}`;
      flames.append(button);
    }
    return flames;
  }

  /**
   * @param {Box} box
   * @param {string} path
   */
  #box(box, path) {
    const where = [box.name, box.place].filter(Boolean).join(", ");
    const label = box.source
      ? [html("code", {}, box.source), html("small", {}, where)]
      : [box.kind === "own" ? where : box.name];
    const button = html("button", { className: box.kind }, html("span", {}, ...label));
    button.dataset.path = path;
    button.onclick = () => this.#widen(path);
    button.onfocus = button.onpointerenter = () =>
      this.#reading.replaceChildren(html("b", {}, box.cost), where, html("code", {}, box.source));
    return button;
  }
}
