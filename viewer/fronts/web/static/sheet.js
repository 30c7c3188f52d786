// A table or a text, as HTML over its panel's card. Rows have whatever height their text needs, so
// a long one is shown a page at a time. Sorting and searching cover all pages.

import { offerCopying } from "./copying.js";
import { veilCutNumbers } from "./cutting.js";
import { html } from "./elements.js";
import { mediaAddress } from "./messages.js";
import { marked, phraseOf } from "./phrases.js";
import { badgeOf } from "./placing.js";
import { clock } from "./times.js";

/** @import { Cell, MarkdownPart, PanelKey, RowChoice, SheetNews } from "./messages.js" */
/** @typedef {Cell[]} Row */
/** @typedef {{columns: string[], rows: Row[]}} Rows */

const PAGE_ROWS = 100;
const PAGE_CELLS = 4000;
const SCROLL_KEYS = /^(Arrow|Page|Home$|End$| $)/;

/**
 * @param {Rows | undefined} earlier
 * @param {SheetNews} news
 * @returns {Rows | undefined} nothing if the rows that it builds on were dropped
 */
export function continued(earlier, { columns, keep, rows }) {
  if (keep && !earlier) return undefined;
  return { columns, rows: (earlier?.rows.slice(0, keep) ?? []).concat(rows) };
}

/** @type {WeakMap<Row, string>} */
const searchTexts = new WeakMap();

/** @param {Row} row */
function searchText(row) {
  const text = searchTexts.get(row) ?? row.map(textOf).join("\0"); // No phrase spans two cells.
  searchTexts.set(row, text);
  return text;
}

/**
 * The row at the top of each panel that was scrolled, by the panel's key. It is kept here since a
 * panel has one Sheet in the grid and another while it is enlarged.
 * @type {Map<string, {place: number, name: string}>}
 */
const topRows = new Map();

export class Sheet {
  element;
  #id;
  #isText;
  #search = html("input");
  #count = html("span", { className: "count" });
  #head = html("tr");
  #body = html("tbody");
  #scroller = html(
    "div",
    { className: "rows" },
    html("table", {}, html("thead", {}, this.#head), this.#body),
  );
  #turners;
  /** @type {Rows} */
  #content = { columns: [], rows: [] };
  /** @type {Row[]} */
  #listed = [];
  /** @type {Map<Row, HTMLTableRowElement>} */
  #shown = new Map();
  /** @type {RowChoice} */
  #choice = {};
  /** @type {RegExp | null} */
  #phrase = null;
  #page = 0;
  /** @type {object | undefined} the entry of `topRows` that it is scrolled to */
  #top;
  /** Where the script has scrolled to, so that this is not taken for the user's doing. */
  #scrolledTo = 0;
  #send;

  /**
   * @param {PanelKey} key the entries of a text are blocks, and the newest comes first
   * @param {(chosen: RowChoice) => void} send the view then calls `choose`
   */
  constructor([name, kind], send) {
    const title = name || kind;
    this.#id = JSON.stringify([name, kind]);
    this.#isText = kind === "text";
    this.#send = send;
    this.#turners = [
      this.#turner("«", "First rows", () => 0),
      this.#turner("‹", "Previous rows", () => this.#page - 1),
      this.#turner("›", "Next rows", () => this.#page + 1),
      this.#turner("»", "Last rows", () => Infinity),
    ];
    const bar = html("div", { className: "find" }, this.#search, this.#count, ...this.#turners);
    const className = this.#isText ? "sheet text" : "sheet";
    this.element = html("div", { className }, bar, this.#scroller);
    const search = { type: "search", placeholder: "Search", spellcheck: false, maxLength: 10_000 };
    Object.assign(this.#search, search, { ariaLabel: `Search in ${title}` });
    Object.assign(this.#scroller, { tabIndex: 0, role: "group", ariaLabel: `Rows of ${title}` });
    this.#search.oninput = () => send({ ...this.#choice, search: this.#search.value });
    this.#scroller.onkeydown = (event) => {
      if (SCROLL_KEYS.test(event.key)) event.stopPropagation(); // the browser scrolls
    };
    this.#scroller.onscroll = () => {
      if (this.#scroller.scrollTop !== this.#scrolledTo) this.#noteTop();
      this.#veil();
    };
    new ResizeObserver(() => this.#veil()).observe(this.#scroller);
    offerCopying(this.#scroller, (cell) => this.#copyOf(cell));
  }

  /** @param {Rows} content */
  show(content) {
    if (content === this.#content) {
      if (this.#top !== topRows.get(this.#id)) this.#goToTop();
      return;
    }
    const hasSameColumns =
      JSON.stringify(content.columns) === JSON.stringify(this.#content.columns);
    this.#content = content;
    if (!hasSameColumns) {
      this.#head.replaceChildren(...content.columns.map((name, n) => this.#heading(name, n)));
    }
    [...this.#head.cells].forEach((heading, column) => {
      const hasNumbers = content.rows.slice(0, PAGE_ROWS).some((row) => isNumber(row[column]));
      heading.classList.toggle("number", hasNumbers);
    });
    this.#list();
  }

  /** @param {RowChoice} choice */
  choose({ search = "", column = null, repeat = 0, descends = false }) {
    const choice = { search, column, repeat, descends };
    if (JSON.stringify(choice) === JSON.stringify(this.#choice)) return;
    if (this.#content.columns.length) topRows.delete(this.#id); // A new Sheet keeps the place.
    [this.#choice, this.#phrase] = [choice, phraseOf(search)];
    if (this.#search.value !== search) this.#search.value = search;
    this.#place([]); // Their marks are those of the last search.
    this.#page = this.#scrolledTo = this.#scroller.scrollTop = 0;
    if (this.#content.columns.length) this.#list();
  }

  /**
   * @param {number} right
   * @param {number} down
   */
  scroll(right, down) {
    const { clientWidth, clientHeight } = this.#scroller;
    this.#scroller.scrollBy((right * clientWidth) / 4, (down * clientHeight) / 4);
  }

  /**
   * Scrolls on Shift and an arrow, while the sheet's panel has the focus.
   * @param {KeyboardEvent} event
   */
  scrollByKey(event) {
    const is = (/** @type {string} */ side) => Number(event.key === `Arrow${side}`);
    const [right, down] = [is("Right") - is("Left"), is("Down") - is("Up")];
    if (event.shiftKey && (right || down) && event.target === this.element.parentElement) {
      event.stopPropagation();
      event.preventDefault();
      this.scroll(right, down);
    }
  }

  /**
   * @param {string} name
   * @param {number} column
   */
  #heading(name, column) {
    const button = html("button", {}, name);
    if (!name) button.ariaLabel = "Run or worker";
    const repeat = this.#content.columns.slice(0, column).filter((other) => other === name).length;
    button.onclick = () => {
      const { search, descends } = this.#choice; // up, down, and as logged
      if (this.#sortedBy !== column) this.#send({ search, column: name, repeat });
      else this.#send(descends ? { search } : { ...this.#choice, descends: true });
    };
    return html("th", {}, button);
  }

  /**
   * @param {string} sign
   * @param {string} label
   * @param {() => number} page
   */
  #turner(sign, label, page) {
    const button = html("button", { ariaLabel: label, title: label }, sign);
    button.onclick = () => {
      this.#page = page();
      this.#fill();
      this.#scroller.scrollTop = 0;
      this.#noteTop();
    };
    return button;
  }

  /** The number of the column that the rows are sorted by, or -1. */
  get #sortedBy() {
    const { column, repeat = 0 } = this.#choice;
    return this.#content.columns.flatMap((name, n) => (name === column ? [n] : []))[repeat] ?? -1;
  }

  get #pageSize() {
    return Math.max(1, Math.min(PAGE_ROWS, Math.floor(PAGE_CELLS / this.#content.columns.length)));
  }

  /**
   * Returns what a row is known by in another frame: its run and its first cell, as a prompt.
   * @param {Row} row
   */
  #nameOf(row) {
    if (this.#isText) return searchText(row);
    const { columns } = this.#content;
    const first = columns.findIndex((name) => name !== "" && name !== "step");
    return row.filter((_, n) => n === first || (!n && !columns[0])).map(textOf).join("\0");
  }

  #noteTop() {
    const edge = this.#scroller.getBoundingClientRect().top + this.#head.offsetHeight;
    const rows = [...this.#shown.values()];
    const above = rows.findIndex((row) => row.getBoundingClientRect().bottom > edge + 2);
    const place = this.#page * this.#pageSize + above;
    this.#scrolledTo = this.#scroller.scrollTop;
    if (above < 0 || !(place || this.#scrolledTo)) topRows.delete(this.#id);
    else topRows.set(this.#id, { place, name: this.#nameOf(this.#listed[place]) });
    this.#top = topRows.get(this.#id);
  }

  /** Shows the page with the row that was at the top, and scrolls to it if it is not there. */
  #goToTop() {
    const top = topRows.get(this.#id);
    const hasMoved = this.#top !== top;
    this.#top = top;
    if (!top && !hasMoved) return this.#fill();
    const isIt = (/** @type {Row | undefined} */ row) => row && this.#nameOf(row) === top?.name;
    const found = top && !isIt(this.#listed[top.place]) ? this.#listed.findIndex(isIt) : -1;
    const place = found < 0 ? Math.min(top?.place ?? 0, this.#listed.length - 1) : found;
    const hasStayed = !hasMoved && this.#shown.has(this.#listed[place]);
    const before = this.#shown.get(this.#listed[place])?.getBoundingClientRect().top;
    this.#page = Math.floor(place / this.#pageSize);
    this.#fill();
    const edge = this.#scroller.getBoundingClientRect().top + this.#head.offsetHeight;
    const now = this.#shown.get(this.#listed[place])?.getBoundingClientRect().top ?? edge;
    const distance = now - (hasStayed ? (before ?? edge) : edge);
    if (distance) this.#scroller.scrollTop += distance;
    this.#scrolledTo = this.#scroller.scrollTop;
  }

  #veil() {
    const { clientWidth, scrollWidth } = this.#scroller;
    if (scrollWidth <= clientWidth && !this.#body.querySelector(".cut-left, .cut-right")) return;
    const { left } = this.#scroller.getBoundingClientRect();
    veilCutNumbers(this.#body.querySelectorAll("td.number"), left, left + clientWidth);
  }

  /**
   * Returns a cell's whole text, or the exact number of one that is rounded.
   * @param {HTMLTableCellElement} element
   */
  #copyOf(element) {
    const [row] = [...this.#shown].find(([, shown]) => shown === element.parentElement) ?? [];
    const cell = row?.[element.cellIndex] ?? null;
    if (cell === null || typeof cell !== "object") return textOf(cell);
    return cell.image ? "" : cell.time ? textOf(cell) : String(cell.order ?? cell.text);
  }

  #list() {
    const [column, direction, phrase] = [this.#sortedBy, this.#choice.descends ? -1 : 1, this.#phrase];
    const rows = this.#content.rows.filter((row) => !phrase || searchText(row).search(phrase) >= 0);
    if (this.#isText) rows.reverse();
    this.#listed = rows;
    if (column >= 0) {
      const keyed = rows.map((row) => ({ row, order: orderOf(row[column]) }));
      this.#listed = keyed.sort((a, b) => compare(a.order, b.order, direction)).map((e) => e.row);
    }
    [...this.#head.cells].forEach((heading, n) => {
      heading.ariaSort = n !== column ? null : direction > 0 ? "ascending" : "descending";
    });
    this.#goToTop();
  }

  #fill() {
    const [listed, { rows }, size] = [this.#listed.length, this.#content, this.#pageSize];
    this.#page = Math.max(0, Math.min(this.#page, Math.ceil(listed / size) - 1));
    const first = this.#page * size;
    const page = this.#listed.slice(first, first + size);
    this.#place(page);
    const [from, to, found, all] = [first + 1, first + page.length, listed, rows.length].map((n) =>
      n.toLocaleString("en-US"),
    );
    const nouns = this.#isText ? ["entry", "entries"] : ["row", "rows"];
    this.#count.textContent =
      listed > size
        ? `${from}–${to} of ${found}${listed < rows.length ? " found" : ""}`
        : `${listed < rows.length ? `${found} of ` : ""}${all} ${nouns[Number(rows.length !== 1)]}`;
    for (const button of this.#turners) button.hidden = listed <= size;
    this.#veil();
  }

  /**
   * Shows these rows. Those that stay are not touched, since that would end a selection in them.
   * @param {Row[]} page
   */
  #place(page) {
    const known = this.#shown;
    const made = (/** @type {Row} */ row) =>
      html("tr", {}, ...row.map((cell) => marked(elementOf(cell), this.#phrase)));
    this.#shown = new Map(page.map((row) => [row, known.get(row) ?? made(row)]));
    for (const [row, element] of known) if (!this.#shown.has(row)) element.remove();
    [...this.#shown.values()].forEach((element, n) => {
      if (this.#body.children[n] !== element)
        this.#body.insertBefore(element, this.#body.children[n]);
    });
  }
}

const COLLATOR = new Intl.Collator(undefined, { numeric: true });

/** @param {Cell} cell */
function textOf(cell) {
  if (cell === null || typeof cell !== "object") return String(cell ?? "");
  return cell.time === undefined ? cell.text : `${cell.text} ${clock(cell.time)}`.trim();
}

/** @param {Cell} cell */
const isNumber = (cell) =>
  typeof cell === "number" || (typeof cell === "object" && cell?.order !== undefined);

/**
 * @param {Cell} cell
 * @returns {number | bigint | string | null} null if it has no place in an order
 */
function orderOf(cell) {
  if (cell === null || typeof cell !== "object") return cell === "" ? null : cell;
  const { order } = cell;
  if (typeof order !== "string") return order === undefined ? textOf(cell) : order;
  return order === "NaN" ? null : order.endsWith("Infinity") ? Number(order) : BigInt(order);
}

/**
 * Compares two cells. Numbers come before texts, and empty cells are last in both directions.
 * @param {ReturnType<typeof orderOf>} a
 * @param {ReturnType<typeof orderOf>} b
 * @param {number} direction 1 or -1
 */
function compare(a, b, direction) {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  if (typeof a === "string" && typeof b === "string") return direction * COLLATOR.compare(a, b);
  if (typeof a === "string" || typeof b === "string") return typeof a === "string" ? 1 : -1;
  return direction * (Number(a > b) - Number(a < b));
}

/** @param {Cell} cell */
function elementOf(cell) {
  const [text, rich] = [textOf(cell), typeof cell === "object" ? cell : null];
  if (rich?.image) return html("td", {}, imageOf(rich.image, text));
  if (rich?.tree) return html("td", { className: "markdown" }, ...built(rich.tree));
  const content = rich?.badge && text ? badgeOf(rich.brief ?? text, rich.badge) : text;
  const isLong = text.length > 20 && !rich?.badge;
  const className = isNumber(cell) ? "number" : rich?.colour && !rich.badge ? "state" : isLong ? "long" : "";
  const made = html("td", { className }, content);
  if (rich?.brief) made.title = text;
  if (rich?.colour) made.style.color = rich.colour;
  return made;
}

/**
 * Returns a cell's image, on a button that enlarges it.
 * @param {[string, number]} place
 * @param {string} alt
 */
function imageOf(place, alt) {
  const image = html("img", { loading: "lazy", alt, src: mediaAddress(...place) });
  image.onload = () => image.classList.toggle("enlarged", image.naturalHeight < 64);
  const button = html("button", { className: "thumbnail", ariaPressed: "false" }, image);
  button.onclick = () => (button.ariaPressed = String(button.ariaPressed === "false"));
  return button;
}

/**
 * Builds the tree that markdown.py makes of a text. Nothing here is parsed as HTML.
 * @param {unknown[]} parts
 * @returns {(Node | string)[]}
 */
function built(parts) {
  return /** @type {MarkdownPart[]} */ (parts).map((part) => {
    if (typeof part === "string") return part;
    const [tag, children, value] = part;
    const made = html(tag);
    for (const child of built(children)) made.append(child);
    if (tag === "a")
      Object.assign(made, { href: value, target: "_blank", rel: "noopener noreferrer" });
    else if (tag === "ol" && value) made.setAttribute("start", value);
    else if (value) made.style.textAlign = value;
    return made;
  });
}
