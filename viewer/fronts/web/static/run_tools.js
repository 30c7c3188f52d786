// The controls above the table of runs.

import { Chooser } from "./chooser.js";
import { html, setText } from "./elements.js";
import { badgeOf } from "./placing.js";

/** @typedef {import("./run_list.js").Column} Column */
/** @typedef {{table: string, total: number, shown: number, mistake: string}} Frame */

const MOST_FOR_COLOUR = 200; // More metrics than this would make the menu useless.

export class RunTools {
  where = html("input", { type: "search", spellcheck: false, maxLength: 2000 });
  element;
  #mistake = html("pre", { className: "mistake", role: "alert" });
  #count = html("span", { className: "count" });
  #top = html("input", { type: "number", min: "1", value: "5", ariaLabel: "How many are top" });
  #colour = html("select", { ariaLabel: "Colour by" });
  #legend = html("div", { className: "legend" });
  #unbrush;
  #columns;
  #group;
  #toggles;
  /** @type {Record<string, string>} what each part shows, so that it is left alone otherwise */
  #shown = {};

  /**
   * @param {import("./run_list.js").Ask} ask
   * @param {(change: object) => void} arrange
   * @param {() => import("./run_list.js").View} view gives the newest
   */
  constructor(ask, arrange, view) {
    /** @type {(text: string, title: string, onclick: () => void) => HTMLButtonElement} */
    const button = (text, title, onclick) => html("button", { title, onclick }, text);
    /** @type {(text: string, title: string, on: object, off: object) => HTMLButtonElement} */
    const toggle = (text, title, on, off) => {
      const isOn = () => Object.values(view().workspace ?? {}).includes(Object.values(on)[0]);
      return button(text, title, () => arrange(isOn() ? off : on));
    };
    const showTop = () => ask({ do: "show", top: Math.max(1, Math.floor(+this.#top.value)) });
    const none = { section: null };
    this.#top.onchange = showTop;
    this.#colour.onchange = () => ask({ do: "colour", column: this.#colour.value });
    this.#unbrush = button("Clear brushes", "List all runs again", () => ask({ do: "narrow" }));
    this.#columns = new Chooser("Columns", (columns) => ask({ do: "columns", columns }), "Default");
    this.#group = new Chooser("Group", (ids) => ask({ do: "group", columns: ids ?? [] }), "None");
    this.#toggles = {
      charts: toggle(
        "Charts",
        "Parallel coordinates, and one column against another",
        { section: "charts" },
        none,
      ),
      differences: toggle(
        "Differences",
        "What differs between the runs that are shown",
        { section: "differences" },
        none,
      ),
      wide: toggle("Wide", "Put the table above the plots", { table: "wide" }, { table: "open" }),
    };
    this.#toggles.wide.className = "wide";
    this.#listenToWhere(ask);
    const row = (/** @type {Node[]} */ ...parts) => html("div", { className: "tools" }, ...parts);
    this.element = html(
      "div",
      { className: "run-tools" },
      row(this.where, ...Object.values(this.#toggles)),
      this.#mistake,
      row(
        button("All", "Show all runs (a)", () => ask({ do: "show" })),
        button("None", "Show no run", () => ask({ do: "show", only: [] })),
        html(
          "span",
          { className: "top" },
          button("Top", "Show the first runs or groups", showTop),
          this.#top,
        ),
        this.#columns.element,
        this.#group.element,
        this.#colour,
      ),
      row(this.#count, this.#unbrush, this.#legend),
    );
  }

  /**
   * @param {import("./run_list.js").RunList} list
   * @param {import("./run_list.js").View} view
   * @param {Frame} frame
   */
  show(list, { runs: choice = {}, workspace = {} }, { table, total, shown, mistake }) {
    const [listed, all, drawn] = [list.listed.length, total, shown].map((n) =>
      n.toLocaleString("en-US"),
    );
    const count = `${list.listed.length < total ? `${listed} of ` : ""}${all} ${total === 1 ? "run" : "runs"}`;
    setText(this.#count, shown === list.listed.length ? count : `${count}, ${drawn} shown`);
    setText(this.#mistake, mistake || list.problem);
    this.#unbrush.hidden = !choice.brushes;
    for (const [name, button] of Object.entries(this.#toggles)) {
      button.ariaPressed = `${name === workspace.section || name === table}`;
    }
    if (this.#isNew("where", choice.where ?? "")) this.where.value = choice.where ?? "";
    if (choice.top && this.#isNew("top", choice.top)) this.#top.value = `${choice.top}`;
    if (this.#isNew("legend", list.legend)) {
      this.#legend.replaceChildren(...list.legend.map((swatch) => badgeOf(...swatch)));
    }
    this.#showChoices(list, choice.columns, choice.group_by ?? [], choice.colour_by ?? "");
  }

  /**
   * @param {import("./run_list.js").RunList} list
   * @param {string[] | undefined} chosen the columns, unless they are the default ones
   * @param {string[]} groupBy
   * @param {string} colourBy
   */
  #showChoices({ columns, options: { settings, metrics, results } }, chosen, groupBy, colourBy) {
    /** @type {(column: Column) => import("./chooser.js").Item} */
    const plain = ([id, label]) => ({ label, choices: [[id, ""]] });
    /** @type {(column: Column) => import("./chooser.js").Item} */
    const measured = ([id, label]) => {
      const as = (/** @type {string} */ name) => id.replace("summary", name);
      return {
        label,
        choices: [
          [id, "last"],
          [as("min"), "min"],
          [as("max"), "max"],
        ],
      };
    };
    const lackSeries = new Set(results);
    const items = [
      ...settings.map(plain),
      ...metrics.map((metric) => (lackSeries.has(metric[0]) ? plain : measured)(metric)),
    ];
    const offered = new Set(items.flatMap(({ choices }) => choices.map(([id]) => id)));
    const others = columns.filter(([id]) => !offered.has(id)).map(plain);
    // The view is ahead of the list after a click, but an address may spell its columns otherwise.
    const listed = columns.map(([id]) => id);
    const isKnown = (/** @type {string} */ id) => offered.has(id) || listed.includes(id);
    this.#columns.show([...others, ...items], chosen?.every(isKnown) ? chosen : listed);
    const keys = [
      ...settings.map(plain),
      ...["name", "outcome", "tags"].map((id) => plain([id, id, "setting"])),
    ];
    const headings = groupBy.map((key) => columns.find(([id]) => id === key)?.[1] ?? key);
    this.#group.show(keys, groupBy, headings.join(", "));
    const colours = new Map([
      ["", "run"],
      ["outcome", "outcome"],
    ]);
    for (const [id, heading] of [...settings, ...columns, ...metrics.slice(0, MOST_FOR_COLOUR)]) {
      colours.set(id, heading);
    }
    if (!colours.has(colourBy)) colours.set(colourBy, colourBy);
    if (this.#isNew("colours", [...colours])) {
      const options = [...colours].map(([value, text]) =>
        html("option", { value }, `Colour: ${text}`),
      );
      this.#colour.replaceChildren(...options);
      delete this.#shown.colour;
    }
    if (this.#isNew("colour", colourBy)) this.#colour.value = colourBy;
  }

  /** @param {import("./run_list.js").Ask} ask */
  #listenToWhere(ask) {
    const apply = () => ask({ do: "where", text: this.where.value });
    this.where.placeholder = "config.lr < 0.01 and finished  ( f )";
    this.where.ariaLabel = "Filter runs";
    this.where.onchange = apply;
    this.where.oninput = () => this.where.value || apply();
    this.where.onkeydown = ({ key }) => {
      if (key === "Escape") this.where.value = "";
      if (key === "Escape" || key === "Enter") apply();
      if (key === "Escape") this.where.blur();
    };
  }

  /**
   * Tells whether a part's content differs from the last time, and remembers it.
   * @param {string} part
   * @param {unknown} content
   */
  #isNew(part, content) {
    return this.#shown[part] !== (this.#shown[part] = JSON.stringify(content));
  }
}
