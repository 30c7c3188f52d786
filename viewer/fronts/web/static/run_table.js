// The table of runs. Only the rows in sight are elements, so it stays smooth with thousands.

import { shortened, veilCutNumbers } from "./cutting.js";
import { html, setText } from "./elements.js";
import { cellText, lift, numberIn, onLift, shortId } from "./run_list.js";

/** @typedef {import("./run_list.js").Column} Column */
/** @typedef {import("./run_list.js").RunList} RunList */

/**
 * A row of the table, which is one run or the heading of a group.
 * @typedef {object} Entry
 * @property {string} key
 * @property {import("./run_list.js").Run[]} runs
 * @property {import("./run_list.js").Group} [group]
 */

const ROW_HEIGHT = 26; // It must be the same in runs.css.
const SPARE_ROWS = 8;
const WIDEST_TEXT = 190; // These are in pixels. A column of numbers is as wide as they need.
const [PADDING, NAME_PADDING, SORT_MARK] = [13, 44, 13];
const MOST_MEASURED = 20_000;

/** @type {Column[]} */
const [NAME, OUTCOME, TAGS] = ["name", "outcome", "tags"].map((id) => [id, id, "setting"]);

export class RunTable {
  #head = html("div", { className: "head", role: "row", ariaRowIndex: "1" });
  #body = html("div", { className: "body", role: "rowgroup" });
  element = html("div", { className: "grid", tabIndex: 0 }, this.#head, this.#body);
  /** @type {Entry[]} */
  #entries = [];
  /** @type {Column[]} */
  #columns = [];
  /** @type {boolean[]} */
  #numeric = [];
  /** @type {Map<string, HTMLElement>} */
  #rows = new Map();
  /** @type {RunList["sort"]} */
  #sort = [];
  #ruler = /** @type {CanvasRenderingContext2D} */ (html("canvas").getContext("2d"));
  /** @type {Map<string, number>} */
  #widths = new Map();
  #active = "";
  #made = 0;
  #ask;
  #view;

  /**
   * @param {import("./run_list.js").Ask} ask
   * @param {() => import("./run_list.js").View} view gives the newest
   */
  constructor(ask, view) {
    this.#ask = ask;
    this.#view = view;
    Object.assign(this.element, { role: "grid", ariaLabel: "Runs" });
    this.element.onscroll = () => this.#fill();
    this.element.onkeydown = (event) => this.#press(event);
    this.element.onfocus = () => this.element.matches(":focus-visible") && this.#move(0);
    this.element.onblur = this.#body.onpointerleave = () => lift([]);
    new ResizeObserver(() => this.#fill()).observe(this.element);
    onLift((ids) => {
      for (const [key, row] of this.#rows) row.classList.toggle("lifted", ids.has(key.slice(1)));
    });
  }

  /** @param {RunList} list */
  show(list) {
    const runs = list.runs(list.listed);
    /** @type {(ids: string[]) => Entry[]} */
    const own = (ids) => list.runs(ids).map((run) => ({ key: `r${run.id}`, runs: [run] }));
    this.#sort = list.sort;
    this.#entries = list.groups.length
      ? list.groups.flatMap((group) => [
          { key: `g${group.label || group.runs[0]}`, runs: list.runs(group.runs), group },
          ...own(group.runs),
        ])
      : own(list.listed);
    const columns = [NAME, OUTCOME, ...list.columns];
    if (runs.some((run) => run.tags.length)) columns.push(TAGS);
    if (JSON.stringify(columns) !== JSON.stringify(this.#columns)) {
      this.#columns = columns;
      this.#head.replaceChildren(...columns.map((column) => this.#heading(column)));
      this.#body.replaceChildren();
      this.#rows.clear();
    }
    this.#measure();
    [...this.#head.children].forEach((heading, n) => {
      const order = list.sort.find(([id]) => id === columns[n][0]);
      heading.ariaSort = order ? (order[1] ? "descending" : "ascending") : null;
      heading.classList.toggle("number", this.#numeric[n]);
    });
    this.#body.style.height = `${this.#entries.length * ROW_HEIGHT}px`;
    this.element.ariaRowCount = `${this.#entries.length + 1}`;
    this.#fill();
  }

  /** @param {Column} column */
  #heading([column, heading, , descendsFirst = false]) {
    const onclick = () => {
      const descended = this.#descends(column);
      this.#ask({ do: "sort", column, descends: descended === null ? descendsFirst : !descended });
    };
    const button = html("button", { title: `Sort by ${heading}`, onclick }, heading);
    return html("div", { role: "columnheader" }, button);
  }

  /**
   * @param {string} column
   * @returns {boolean | null} null unless the table is sorted by it
   */
  #descends(column) {
    // The view is ahead of the list after a click, but an address may spell a column otherwise.
    const { sort } = this.#view().runs ?? {};
    if (sort === column || sort === `-${column}`) return sort !== column;
    return this.#sort[0]?.[0] === column ? this.#sort[0][1] : null;
  }

  /** @param {import("./run_list.js").Run} run */
  #isShown(run) {
    return this.#view().ticked?.[run.id] ?? run.isShown;
  }

  /**
   * @param {string} text
   * @param {boolean} isBold
   */
  #widthOf(text, isBold = false) {
    const alike = text.slice(0, 200).replace(/\d/g, "0"); // The table's digits are equally wide.
    let width = this.#widths.get(`${+isBold}${alike}`);
    if (width === undefined) {
      if (this.#widths.size > MOST_MEASURED) this.#widths.clear();
      this.#ruler.font = `${isBold ? 600 : 400} 12px system-ui, sans-serif`;
      this.#widths.set(`${+isBold}${alike}`, (width = this.#ruler.measureText(alike).width));
    }
    return width;
  }

  /**
   * Returns the texts as they fit their columns.
   * @param {Entry} entry
   */
  #fitted(entry) {
    const [{ group }, texts] = [entry, this.#texts(entry)];
    const fits = (/** @type {string} */ text) => this.#widthOf(text, Boolean(group)) <= WIDEST_TEXT;
    if (group && !fits(group.label)) texts[0] = group.brief;
    const isWhole = (/** @type {number} */ n) => this.#numeric[n] || this.#columns[n]?.[2] === "metric";
    return texts.map((text, n) => (isWhole(n) ? text : shortened(text, fits)));
  }

  /**
   * @param {Entry} entry
   * @returns {string[]}
   */
  #texts({ runs: [run], group }) {
    if (group) return [group.label, group.outcomes, ...group.cells, ""];
    const cells = run.cells.map((text, n) => {
      const column = this.#columns[n + 2] ?? NAME;
      return run.worded[column[0]] ?? cellText(column, text);
    });
    return [run.name, run.outcome + (run.lacking ? " ⚠" : ""), ...cells, run.tags.join(", ")];
  }

  /** Sets the widths by all rows, so that they stay the same while scrolling. */
  #measure() {
    this.#numeric = this.#columns.map((_, n) => n > 1 && this.#columns[n] !== TAGS);
    for (const { runs } of this.#entries) {
      runs[0].cells.forEach(
        (text, n) => (this.#numeric[n + 2] &&= !text || numberIn(text) !== undefined),
      );
    }
    const needed = this.#columns.map(
      ([, heading]) => Math.min(this.#widthOf(heading), WIDEST_TEXT) + SORT_MARK,
    );
    for (const entry of this.#entries) {
      const [texts, { group, runs }] = [this.#fitted(entry), entry];
      if (!group) texts[0] += `  ${shortId(runs[0].id)}`;
      needed.forEach((width, n) => {
        const isBold = Boolean(group) || this.#columns[n] === OUTCOME;
        needed[n] = Math.max(width, this.#widthOf(texts[n], isBold));
      });
    }
    const widths = needed.map((width, n) => Math.ceil(width) + (n ? PADDING : NAME_PADDING));
    this.element.style.setProperty("--columns", widths.map((width) => `${width}px`).join(" "));
    this.element.style.setProperty("--width", `${widths.reduce((sum, width) => sum + width)}px`);
  }

  /** Makes elements for the rows in sight, and removes the others. */
  #fill() {
    const { scrollTop, clientHeight } = this.element;
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const end = Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS;
    const [known, entries] = [this.#rows, this.#entries.slice(first, end)];
    this.#rows = new Map(entries.map(({ key }) => [key, known.get(key) ?? this.#newRow(key)]));
    for (const [key, row] of known) if (!this.#rows.has(key)) row.remove();
    [...this.#rows.values()].forEach((row, n) => {
      if (this.#body.children[n] !== row) this.#body.insertBefore(row, this.#body.children[n]);
      row.style.top = `${(first + n) * ROW_HEIGHT}px`;
      row.ariaRowIndex = `${first + n + 2}`;
      this.#fillRow(row, entries[n]);
    });
    this.element.setAttribute("aria-activedescendant", this.#rows.get(this.#active)?.id ?? "");
    const [names, { left }] = [this.#head.firstElementChild, this.element.getBoundingClientRect()];
    const start = names?.getBoundingClientRect().right ?? left;
    veilCutNumbers(this.#body.querySelectorAll(".number"), start, left + this.element.clientWidth);
  }

  /** @param {string} key */
  #newRow(key) {
    const act = (/** @type {string} */ action) => () => this.#act(action, key);
    const name = html(
      "div",
      { role: "rowheader" },
      html("input", { type: "checkbox", tabIndex: -1, onclick: act(" ") }),
      html("button", { className: "name", tabIndex: -1, onclick: act("Enter") }),
      html("small"),
      html("button", { className: "only", tabIndex: -1, onclick: act("u") }, "only"),
    );
    const cells = this.#columns.slice(1).map(() => html("div", { role: "gridcell" }));
    const row = html("div", { role: "row", id: `run-row-${this.#made++}` }, name, ...cells);
    row.onpointerenter = () => lift(this.#idsOf(key));
    return row;
  }

  /**
   * @param {HTMLElement} row
   * @param {Entry} entry
   */
  #fillRow(row, entry) {
    const [{ key, runs, group }, texts, whole] = [entry, this.#fitted(entry), this.#texts(entry)];
    const [name, ...cells] = /** @type {HTMLElement[]} */ ([...row.children]);
    const box = name.querySelector("input");
    const shown = runs.filter((run) => this.#isShown(run)).length;
    const label = group ? group.label : runs[0].label;
    const indeterminate = shown > 0 && shown < runs.length;
    Object.assign(box ?? {}, { checked: shown > 0, indeterminate, ariaLabel: `Show ${label}` });
    row.dataset.run = group ? "" : runs[0].id;
    row.style.setProperty("--colour", (group ?? runs[0]).colour);
    row.classList.toggle("group", Boolean(group));
    row.classList.toggle("unshown", !shown);
    row.classList.toggle("active", key === this.#active);
    row.classList.toggle("visited", key === `r${this.#view().runs?.page}`);
    name.title = group ? label : `${label}\n${runs[0].id}`;
    setText(name.querySelector(".name"), texts[0]);
    setText(name.querySelector("small"), group ? "" : shortId(runs[0].id));
    cells.forEach((cell, n) => {
      setText(cell, texts[n + 1]);
      const isExact = !group && this.#columns[n + 1][2] === "metric";
      cell.title = (isExact && runs[0].cells[n - 1]) || whole[n + 1];
      cell.className = !n && !group ? runs[0].outcome : this.#numeric[n + 1] ? "number" : "";
    });
    if (!group && runs[0].lacking) {
      cells[0].title = `Its metrics lack ${runs[0].lacking.toLocaleString("en-US")} points.`;
    }
  }

  /** @param {string} key */
  #idsOf(key) {
    return this.#entries.find((entry) => entry.key === key)?.runs.map((run) => run.id) ?? [];
  }

  /**
   * @param {string} action the keyboard's key for it: Space, "u" or "Enter"
   * @param {string} key
   */
  #act(action, key) {
    const [entry, runs] = [this.#entries.find((other) => other.key === key), this.#idsOf(key)];
    if (!entry) return;
    this.#active = key;
    if (action === " ") {
      const isShown = !entry.runs.some((run) => this.#isShown(run));
      for (const run of entry.runs) run.isShown = isShown; // The view is answered before the list.
      this.#ask({ do: "tick", runs, is_shown: isShown });
    } else if (action === "u" || entry.group) {
      this.#ask({ do: "show", only: runs });
    } else {
      this.#ask({ do: "visit", run: runs[0] === this.#view().runs?.page ? null : runs[0] });
    }
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const page = Math.floor(this.element.clientHeight / ROW_HEIGHT) - 2;
    const all = this.#entries.length;
    const moves = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -page,
      PageDown: page,
      Home: -all,
      End: all,
    };
    const move = Object.entries(moves).find(([key]) => key === event.key);
    if (event.target !== this.element || event.ctrlKey || event.metaKey || event.altKey) return;
    if (move) this.#move(move[1]);
    else if ([" ", "Enter", "u"].includes(event.key)) this.#act(event.key, this.#active);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  /** @param {number} rows */
  #move(rows) {
    const from = this.#entries.findIndex((entry) => entry.key === this.#active);
    const place = Math.min(Math.max(0, from + rows), this.#entries.length - 1);
    const { scrollTop, clientHeight } = this.element;
    const highest = (place + 2) * ROW_HEIGHT - clientHeight; // The head takes a row.
    this.#active = this.#entries[place]?.key ?? "";
    this.element.scrollTop = Math.min(Math.max(scrollTop, highest), place * ROW_HEIGHT);
    this.#fill();
    lift(this.#idsOf(this.#active));
  }
}
