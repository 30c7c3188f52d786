// The pane of what a run printed. Each control sends the whole choice, and the viewer answers with
// the lines; see output_pane.py.

import { html, required, setText } from "./elements.js";
import { OutputLines } from "./output_lines.js";

/** @typedef {import("./output_lines.js").Mark} Mark */
/** @typedef {{run: string | null, worker: string | null}} Whose */
/** @typedef {(whose: Whose) => void} OpenOutput */
/** @typedef {Whose & {search: string, at: Mark | null}} Choice OutputChoice in view.py */
/** @typedef {{runs: [id: string, label: string][], workers: [name: string, colour: string][]}} Menus */

/**
 * @typedef {object} Opened
 * @property {true} isOpen
 * @property {Omit<Choice, "worker">} choice its run is null if the viewer is to choose
 * @property {string | null} run the run that is shown
 * @property {string | null} worker
 * @property {Menus} [menus] absent if they are as before
 * @property {string} count
 * @property {string} empty why there is no line
 * @property {number} earlier
 * @property {number} later
 */

/** @typedef {{actions: number} & ({isOpen: false} | Opened & import("./output_lines.js").Changes)} News */

/** @type {Mark} */
const START = [-1e18, "", 0];
/** @type {Choice} */
const NO_CHOICE = { run: null, worker: null, search: "", at: null };

export class OutputPane {
  #pane = required("output");
  #list = required("output-lines");
  #runs = /** @type {HTMLSelectElement} */ (required("output-run"));
  #workers = /** @type {HTMLSelectElement} */ (required("output-worker"));
  #search = /** @type {HTMLInputElement} */ (required("output-search"));
  #rows = new OutputLines(
    this.#list,
    (at) => this.#choose({ at }),
    (at) => this.#jump({ search: "", at }),
  );
  #choice = NO_CHOICE;
  /** @type {import("./output_lines.js").Line[]} */
  #lines = [];
  /** @type {string | null} */
  #shownRun = null;
  #lastAction = 0;
  #send;
  #countActions;

  /**
   * @param {(choice: object) => void} send
   * @param {() => number} countActions tells how many the page has sent on this connection
   */
  constructor(send, countActions) {
    this.#send = send;
    this.#countActions = countActions;
    required("show-output").onclick = () =>
      this.#pane.hidden ? this.open({ run: null, worker: null }) : this.#close();
    required("output-close").onclick = () => this.#close();
    required("output-start").onclick = () => this.#jump({ at: START });
    required("output-end").onclick = () => this.#jump({ at: null });
    this.#runs.onchange = () => this.#choose({ run: this.#runs.value, worker: null, at: null });
    this.#workers.onchange = () => this.#choose({ worker: this.#workers.value || null, at: null });
    this.#search.oninput = () => this.#choose({ search: this.#search.value, at: null });
    this.#pane.onkeydown = (event) => this.#press(event);
  }

  /** @type {OpenOutput} */
  open = (whose) => {
    this.#setOpen(true);
    this.#jump({ ...NO_CHOICE, ...whose });
    this.#pane.scrollIntoView({ block: "nearest" });
  };

  /** @param {News} news */
  show(news) {
    if (news.isOpen) {
      this.#lines = [...this.#lines.slice(news.drop, news.drop + news.keep), ...news.added];
      if (news.menus) this.#showMenus(news.menus);
    }
    this.#rows.noticeScrolling();
    // An answer to an earlier choice would undo what the user has done since.
    if (news.actions < Math.min(this.#lastAction, this.#countActions())) return;
    this.#lastAction = 0;
    this.#setOpen(news.isOpen);
    if (!news.isOpen) return;
    const { choice, run, worker, earlier, later } = news;
    this.#choice = { ...choice, worker };
    this.#shownRun = run;
    setValue(this.#runs, run ?? "");
    setValue(this.#workers, worker ?? "");
    setValue(this.#search, choice.search);
    setText(required("output-count"), news.count);
    required("output-end").ariaPressed = `${!choice.at}`;
    this.#list.dataset.empty = news.empty;
    this.#list.classList.toggle("one-worker", this.#workers.hidden || worker !== null);
    this.#rows.show({ lines: this.#lines, earlier, later }, choice.at);
  }

  /** @param {Menus} menus */
  #showMenus({ runs, workers }) {
    const option = (/** @type {string} */ value, /** @type {string} */ label) =>
      html("option", { value }, label);
    this.#runs.replaceChildren(...runs.map(([id, label]) => option(id, label)));
    this.#workers.replaceChildren(
      option("", "All workers"),
      ...workers.map(([name]) => option(name, `Worker ${name}`)),
    );
    this.#runs.hidden = runs.length < 2;
    this.#workers.hidden = workers.length < 2;
    this.#rows.colours = new Map(workers);
  }

  /** @param {Partial<Choice>} change */
  #choose(change) {
    // Once the user works with a run's lines, a newer run must not take their place.
    this.#choice = { ...this.#choice, run: this.#choice.run ?? this.#shownRun, ...change };
    this.#tell({ ...this.#choice, is_open: true });
  }

  /** @param {Partial<Choice>} change */
  #jump(change) {
    this.#rows.forgetPlace();
    this.#choose(change);
    this.#list.focus({ preventScroll: true });
  }

  #close() {
    if (this.#pane.contains(document.activeElement)) required("show-output").focus();
    this.#setOpen(false);
    this.#tell({ is_open: false });
  }

  /** @param {object} choice */
  #tell(choice) {
    this.#send(choice);
    this.#lastAction = this.#countActions();
  }

  /** @param {boolean} isOpen */
  #setOpen(isOpen) {
    this.#pane.hidden = !isOpen;
    required("show-output").ariaPressed = `${isOpen}`;
    if (isOpen) return;
    this.#shownRun = null;
    this.#rows.show({ lines: [], earlier: 0, later: 0 }, null);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { key, target } = event;
    const isTyping = target === this.#search;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === "Escape" && this.#search.value) {
      this.#search.value = "";
      this.#jump({ search: "", at: null });
    } else if (isTyping && (key === "Escape" || key === "Enter")) {
      this.#list.focus();
    } else if (key === "Escape") {
      this.#close();
    } else if (key === "/" && !isTyping) {
      this.#search.select();
      this.#search.focus();
    } else if (target === this.#list && (key === "Home" || key === "End")) {
      this.#jump({ at: key === "Home" ? START : null });
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }
}

/**
 * Sets a field's value, unless it is the same, since setting it would move the caret.
 * @param {HTMLInputElement | HTMLSelectElement} field
 * @param {string} value
 */
function setValue(field, value) {
  if (field.value !== value) field.value = value;
}
