// The scrolling list of printed lines. It holds only those around its place, and asks for others as
// the user nears one of its ends. Rows are kept while their lines stay, and so is a selection.

import { html } from "./elements.js";

/** @typedef {[time: number, log: string, position: number]} Mark */

/**
 * @typedef {object} Line
 * @property {Mark} mark
 * @property {string} worker
 * @property {string[]} pieces its text, of which every second piece is a match
 * @property {boolean} isNote
 */

/**
 * How to make the new lines from those that the page has; see output_pane.py.
 * @typedef {object} Changes
 * @property {number} drop how many of the first lines go
 * @property {number} keep how many of the next stay
 * @property {Line[]} added
 */

/**
 * @typedef {object} Excerpt
 * @property {Line[]} lines
 * @property {number} earlier how many lines come before these
 * @property {number} later
 */

/** @typedef {{line: Line, element: HTMLElement, text: string}} Row */

const END_SLACK = 4; // pixels
const NEAR_EDGE = 1 / 5; // of the list's height
const TIME = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
const LATEST_SECOND = 8e12; // No later time is a valid Date.

/** @param {Mark} mark */
const keyOf = ([, log, position]) => `${position} ${log}`;

export class OutputLines {
  /** @type {Map<string, Row>} */
  #rows = new Map();
  /** @type {Map<string, string>} */
  #colours = new Map();
  #earlier = 0;
  #later = 0;
  /** @type {Mark | null} */
  #at = null;
  #scrolledTo = 0;
  #list;
  #moveTo;
  #showInContext;

  /**
   * @param {HTMLElement} list
   * @param {(at: Mark | null) => void} moveTo asks for the lines around a mark, or for the last
   * @param {(at: Mark) => void} showInContext
   */
  constructor(list, moveTo, showInContext) {
    this.#list = list;
    this.#moveTo = moveTo;
    this.#showInContext = showInContext;
    list.onscroll = () => this.noticeScrolling();
    new ResizeObserver(() => this.#at || this.#scrollTo(list.scrollHeight)).observe(list);
  }

  /** @param {Map<string, string>} colours by worker */
  set colours(colours) {
    this.#colours = colours;
    for (const row of this.#rows.values()) this.#colour(row);
  }

  /**
   * @param {Excerpt} excerpt
   * @param {Mark | null} at the place that the lines are around, or null for the end
   */
  show({ lines, earlier, later }, at) {
    const list = this.#list;
    const isJump = `${at}` !== `${this.#at}` || !this.#rows.size;
    const top = this.#topRow();
    const offset = top ? top.element.offsetTop - list.scrollTop : 0;
    [this.#earlier, this.#later, this.#at] = [earlier, later, at];
    this.#replaceRows(lines);
    if (!at) {
      this.#scrollTo(list.scrollHeight);
    } else if (isJump) {
      const found = this.#rows.get(keyOf(at))?.element;
      list.querySelector(".found")?.classList.remove("found");
      found?.classList.add("found");
      this.#scrollTo(found ? found.offsetTop - list.clientHeight / 3 : 0);
    } else if (top?.element.isConnected) {
      this.#scrollTo(top.element.offsetTop - offset);
    }
  }

  /** Makes the next `show` go to its mark, even if that is the same as before. */
  forgetPlace() {
    this.#at = null;
    this.#scrolledTo = this.#list.scrollTop;
  }

  /** A scroll event comes a frame late, so call this before new lines could undo the scrolling. */
  noticeScrolling() {
    const { scrollTop, scrollHeight, clientHeight } = this.#list;
    if (scrollTop === this.#scrolledTo || !clientHeight) return;
    this.#scrolledTo = scrollTop;
    const below = scrollHeight - clientHeight - scrollTop;
    const margin = NEAR_EDGE * scrollHeight;
    const needsMore = (this.#earlier && scrollTop < margin) || (this.#later && below < margin);
    let at = this.#at;
    if (below < END_SLACK && !this.#later) at = null;
    else if (!at || needsMore) at = this.#topRow()?.line.mark ?? null;
    if (`${at}` !== `${this.#at}`) this.#moveTo((this.#at = at));
  }

  /** @param {number} top */
  #scrollTo(top) {
    // Setting it would cut a smooth scrolling short.
    if (top !== this.#list.scrollTop) this.#list.scrollTop = top;
    this.#scrolledTo = this.#list.scrollTop;
  }

  #topRow() {
    const { scrollTop } = this.#list;
    const rows = [...this.#rows.values()];
    return rows.find(({ element }) => element.offsetTop + element.offsetHeight > scrollTop);
  }

  /** @param {Line[]} lines */
  #replaceRows(lines) {
    const old = this.#rows;
    this.#rows = new Map();
    for (const line of lines) {
      const [key, text] = [keyOf(line.mark), JSON.stringify([line.worker, line.pieces])];
      const known = old.get(key);
      this.#rows.set(key, known?.text === text ? known : this.#newRow(line, text));
    }
    for (const [key, row] of old) if (this.#rows.get(key) !== row) row.element.remove();
    let next = this.#list.firstElementChild;
    for (const { element } of this.#rows.values()) {
      if (element === next) next = element.nextElementSibling;
      else this.#list.insertBefore(element, next);
    }
  }

  /**
   * @param {Line} line
   * @param {string} text tells whether a later line would look the same
   */
  #newRow(line, text) {
    const { mark, worker, pieces, isNote } = line;
    const date = Math.abs(mark[0]) < LATEST_SECOND ? new Date(mark[0] * 1000) : null;
    const element = html(
      "div",
      { className: isNote ? "note" : "" },
      html("time", { title: date?.toDateString() ?? "" }, date ? TIME.format(date) : ""),
      html("span", { className: "badge", title: `Worker ${worker}` }, worker),
      html("samp", {}, ...pieces.map((piece, n) => (n % 2 ? html("mark", {}, piece) : piece))),
    );
    if (pieces.length > 1) {
      const onclick = () => this.#showInContext(mark);
      element.append(html("button", { title: "Show the lines around it", onclick }, "context"));
    }
    const row = { line, element, text };
    this.#colour(row);
    return row;
  }

  /** @param {Row} row */
  #colour({ line, element }) {
    const badge = /** @type {HTMLElement} */ (element.querySelector(".badge"));
    badge.style.background = this.#colours.get(line.worker) ?? "";
  }
}
