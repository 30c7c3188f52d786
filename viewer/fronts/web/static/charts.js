// The charts of runs. They draw the table's columns.

import { betweenClicks } from "./clicks.js";
import { Dimension } from "./dimension.js";
import { html, setText } from "./elements.js";
import { parallelChart } from "./parallel.js";
import { onLift } from "./run_list.js";
import { scatterChart } from "./scatter.js";

const HINT = "Drag along an axis to select runs. On an axis, the arrows do it too.";

export class Charts {
  #hint = html("p");
  #parallel = html("div", { className: "chart" });
  #scatter = html("div", { className: "chart" });
  #logs = html("span");
  #choices = ["x", "y"].map((name) => html("select", { name, ariaLabel: `Column on ${name}` }));
  element = html(
    "div",
    { className: "charts" },
    html("div", { className: "card" }, this.#hint, this.#parallel),
    html(
      "div",
      { className: "card" },
      html("p", {}, this.#choices[1], "against", this.#choices[0], this.#logs),
      this.#scatter,
    ),
  );
  #draw = () => {};
  #offered = "";
  #ask;

  /**
   * @param {import("./run_list.js").Ask} ask
   * @param {(change: object) => void} arrange
   */
  constructor(ask, arrange) {
    this.#ask = ask;
    for (const select of this.#choices)
      select.onchange = () => arrange({ [select.name]: select.value });
    const redraw = () => requestAnimationFrame(() => betweenClicks(this, this.#draw));
    new ResizeObserver(redraw).observe(this.#parallel);
    onLift((ids) => {
      const shapes = /** @type {NodeListOf<SVGElement>} */ (
        this.element.querySelectorAll("[data-run]")
      );
      for (const shape of shapes)
        shape.classList.toggle("lifted", ids.has(shape.dataset.run ?? ""));
      this.element.classList.toggle("lifting", ids.size > 0);
    });
  }

  /**
   * @param {import("./run_list.js").RunList} list
   * @param {import("./run_list.js").View} view
   */
  show(list, view) {
    this.#draw = () => this.element.isConnected && this.#fill(list, view);
    this.#draw();
  }

  /**
   * @param {import("./run_list.js").RunList} list
   * @param {import("./run_list.js").View} view
   */
  #fill(list, { runs: { brushes = {} } = {}, workspace = {} }) {
    const [{ columns }, runs] = [list, list.runs(list.matching)];
    const isEmpty = !(columns.length && runs.length);
    setText(
      this.#hint,
      isEmpty ? "There is nothing to draw. The charts show the table's rows and columns." : HINT,
    );
    if (isEmpty) {
      for (const chart of [this.#parallel, this.#scatter]) chart.replaceChildren();
      return;
    }
    const dimensions = columns.map(
      (column, n) =>
        new Dimension(
          column,
          runs.map(({ cells }) => cells[n]),
        ),
    );
    const sweep = { runs, listed: new Set(list.listed), dimensions, brushes, ask: this.#ask };
    const chosen = [
      [workspace.x, "setting"],
      [workspace.y, "metric"],
    ].map(([wanted, usual]) => {
      const place = columns.findIndex(([id]) => id === wanted);
      return place < 0
        ? Math.max(
            0,
            columns.findIndex(([, , kind]) => kind === usual),
          )
        : place;
    });
    const areNew = this.#offered !== (this.#offered = JSON.stringify([columns, chosen]));
    for (const [n, select] of areNew ? this.#choices.entries() : []) {
      select.replaceChildren(...columns.map(([value, text]) => html("option", { value }, text)));
      select.selectedIndex = chosen[n];
    }
    const logs = ["x", "y"].filter((_, n) => dimensions[chosen[n]].isLog);
    setText(this.#logs, logs.length ? `log ${logs.join(", ")}` : "");
    const axes = () =>
      [...this.#parallel.querySelectorAll("g")].filter((axis) => axis.dataset.column);
    const focused = axes().find((axis) => axis === document.activeElement)?.dataset.column;
    this.#parallel.replaceChildren(parallelChart(sweep, this.#parallel.clientWidth));
    this.#scatter.replaceChildren(
      scatterChart(sweep, chosen, Math.max(200, this.#scatter.clientWidth)),
    );
    axes()
      .find((axis) => axis.dataset.column === focused)
      ?.focus({ preventScroll: true });
  }
}
