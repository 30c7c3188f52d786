// The workspace: the table of runs beside the panels, and the section above them.

import { Charts } from "./charts.js";
import { betweenClicks } from "./clicks.js";
import { differencesOf } from "./differences.js";
import { html, required, setText } from "./elements.js";
import { RunList } from "./run_list.js";
import { RunPage } from "./run_page.js";
import { RunTable } from "./run_table.js";
import { RunTools } from "./run_tools.js";

export class Runs {
  #list = new RunList();
  /** @type {import("./run_list.js").View} */
  #view = {};
  #frame = { table: "closed", total: 0, shown: 0, mistake: "" };
  #differences = html("div", { className: "card differences", tabIndex: 0 });
  #hasPage = false;
  #isDue = false;
  #tools;
  #table;
  #charts;
  #page;
  #ask;

  /**
   * @param {import("./run_list.js").Ask} ask
   * @param {import("./output.js").OpenOutput} openOutput
   */
  constructor(ask, openOutput) {
    const arrange = (/** @type {object} */ change) => this.#arrange(change);
    this.#ask = ask;
    this.#tools = new RunTools(ask, arrange, () => this.#view);
    this.#table = new RunTable(ask, () => this.#view);
    this.#charts = new Charts(ask, arrange);
    this.#page = new RunPage(ask, openOutput);
    Object.assign(this.#differences, { role: "group", ariaLabel: "Differences" });
    required("runs").append(this.#tools.element, this.#table.element);
    required("show-runs").onclick = () =>
      arrange({ table: this.#layout === "closed" ? "open" : "closed" });
    const [header] = document.getElementsByTagName("header");
    new ResizeObserver(() => {
      required("workspace").style.setProperty("--top", `${header.offsetHeight}px`);
    }).observe(header);
  }

  /** A handler for each type of message that the viewer sends about runs. */
  handlers = {
    /** @param {import("./run_tools.js").Frame} frame */
    frame: (frame) => {
      this.#frame = frame;
      this.#update();
    },
    /** @param {{news: object}} message */
    listing: ({ news }) => {
      this.#list.take(news);
      this.#update();
    },
    /** @param {{page: import("./run_page.js").Page | null}} message */
    run: ({ page }) => {
      if (page) betweenClicks(this.#page, () => this.#page.show(page));
      this.#hasPage = Boolean(page);
      this.#update();
    },
    /** @param {{differences: import("./differences.js").Differences | null}} message */
    differences: ({ differences }) =>
      betweenClicks(this.#differences, () => {
        this.#differences.replaceChildren(...(differences ? differencesOf(differences) : []));
      }),
  };

  /** @param {import("./run_list.js").View} view */
  showView(view) {
    const isSame = (/** @type {"runs" | "workspace" | "ticked"} */ part) =>
      JSON.stringify(view[part]) === JSON.stringify(this.#view[part]);
    if (isSame("runs") && isSame("workspace") && isSame("ticked")) return;
    this.#view = view;
    this.#update();
  }

  focusFilter() {
    if (this.#layout === "closed") this.#arrange({ table: "open" });
    required("runs").hidden = false;
    this.#tools.where.focus();
  }

  closePage() {
    if (this.#hasPage) this.#ask({ do: "visit", run: null });
  }

  get #layout() {
    return this.#view.workspace?.table ?? this.#frame.table;
  }

  /** @param {object} change */
  #arrange(change) {
    if ("section" in change) this.closePage();
    this.#ask({ do: "arrange", workspace: { ...this.#view.workspace, ...change } });
  }

  /** One change comes as several messages, so they are shown together. */
  #update() {
    if (!this.#isDue) requestAnimationFrame(() => betweenClicks(this, () => this.#show()));
    this.#isDue = true;
  }

  #show() {
    const [{ total }, table, view] = [this.#frame, this.#layout, this.#view];
    this.#isDue = false;
    required("runs").hidden = table === "closed";
    required("workspace").className = table;
    required("show-runs").ariaPressed = `${table !== "closed"}`;
    setText(required("show-runs"), total > 1 ? `Runs (${total.toLocaleString("en-US")})` : "Runs");
    if (table !== "closed") {
      this.#tools.show(this.#list, view, { ...this.#frame, table });
      this.#table.show(this.#list);
    }
    const sections = {
      page: this.#page.element,
      charts: this.#charts.element,
      differences: this.#differences,
    };
    const name = this.#hasPage ? "page" : view.workspace?.section;
    const section = Object.entries(sections).find(([own]) => own === name)?.[1];
    if (required("sweep").firstChild !== section) {
      required("sweep").replaceChildren(section ?? "");
      section?.scrollIntoView({ block: "nearest" });
    }
    if (name === "charts") this.#charts.show(this.#list, view);
  }
}
