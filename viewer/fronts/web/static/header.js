// The bar at the top: the status, the options for all panels, and the runs and workers.

import { badge, byId, element, setValue, showSmoothing, smoothingOf } from "./dom.js";

const MOST_WITH_TEXT = 8;

const hue = (number) => `var(--hue-${number % 8})`;
const shared = (name) => byId("shared").querySelector(`[name=${name}]`);

export class Header {
  #view = {};
  #runs = [];
  #send;

  constructor(send) {
    this.#send = send;
    const restyle = (options) => send("restyle", { panel: null, options });
    byId("filter").oninput = ({ target }) => send("filter", { text: target.value });
    shared("smoothing").oninput = ({ target }) => restyle({ smoothing: smoothingOf(target) });
    shared("workers").onchange = ({ target }) => restyle({ workers: target.value || null });
    for (const button of document.querySelectorAll("[data-key]")) {
      button.onclick = () => send("key", { key: button.dataset.key });
    }
    byId("theme").onclick = () => {
      send("shade", { theme: document.documentElement.className === "dark" ? "light" : "dark" });
    };
  }

  showView(view, isDark) {
    const style = view.style ?? {};
    const pressed = {
      L: style.yscale === "log",
      T: style.x === "time",
      c: view.combine,
      y: view.system,
      " ": view.paused,
    };
    this.#view = view;
    document.documentElement.className = isDark ? "dark" : "light";
    byId("theme").textContent = isDark ? "Light" : "Dark";
    setValue(byId("filter"), view.filter ?? "");
    showSmoothing(shared("smoothing"), style.smoothing);
    shared("workers").value = style.workers === "auto" ? "" : (style.workers ?? "");
    for (const button of document.querySelectorAll("[data-key]")) {
      button.ariaPressed = Boolean(pressed[button.dataset.key]);
    }
    this.#showToggles();
  }

  showRuns({ runs }) {
    const focused = [...byId("roster").querySelectorAll("button")].indexOf(document.activeElement);
    const withText = runs.reduce((sum, run) => sum + run.count, 0) <= MOST_WITH_TEXT;
    this.#runs = runs;
    byId("title").textContent = [...new Set(runs.map(({ name }) => name))].join(", ") || "plotcast";
    byId("roster").replaceChildren(...runs.map((run) => this.#chipsOf(run, withText)));
    byId("roster").querySelectorAll("button")[focused]?.focus();
    this.#showToggles();
  }

  showStatus({ state, heardAt }) {
    const workers = this.#runs.flatMap((run) => run.workers);
    const endings = ["finished", "dead", "failed", "interrupted"];
    const isOver = workers.every(([, , condition]) => endings.includes(condition));
    const activity = !workers.length ? "waiting" : isOver ? "ended" : "live";
    const isStale = state === "stale" || state === "ended";
    const status = isStale
      ? "stale"
      : state !== "fresh"
        ? state
        : this.#view.paused
          ? "paused"
          : activity;
    const time = new Date(heardAt).toLocaleTimeString();
    const text =
      state === "ended"
        ? `The viewer ended at ${time}. These pictures are its last.`
        : `No contact with the viewer since ${time}. Reconnecting… If it was restarted, open its new address.`;
    Object.assign(byId("status"), { textContent: status, className: status });
    for (const id of ["stale", "detail-stale"]) {
      Object.assign(byId(id), { hidden: !isStale, textContent: isStale ? text : "" });
    }
    document.body.classList.toggle("stale", state === "stale");
    document.title = `${isStale ? "(stale) " : ""}${byId("title").textContent} · plotcast`;
  }

  #chipsOf({ run, label, hue: runHue, count, workers }, withText) {
    const chips = element("div", { className: "run" });
    const chip = (toggle, title, ...content) => {
      const onclick = () => this.#send("toggle", toggle);
      chips.append(element("button", { title, toggle, onclick }, ...content));
    };
    const stateOf = ([, , condition, text]) => element("span", { className: condition }, text);
    if (this.#runs.length > 1 && count === 1) {
      chip({ run }, `Show or hide ${label}`, badge(label, hue(workers[0][1])), stateOf(workers[0]));
      return chips;
    }
    if (this.#runs.length > 1) {
      const name = element("b", {}, label);
      name.style.color = hue(runHue);
      chip({ run }, `Show or hide ${label}`, name);
    }
    for (const each of workers) {
      const [worker, workerHue, condition, text] = each;
      const isCalm = ["live", "finished"].includes(condition);
      const content = [badge(worker, hue(workerHue)), withText || !isCalm ? stateOf(each) : ""];
      chip({ run, worker }, `Show or hide worker ${worker} (${text})`, ...content);
    }
    if (workers.length < count) chips.append(`and ${count - workers.length} more`);
    return chips;
  }

  #showToggles() {
    const runs = new Set(this.#view.hidden_runs);
    const workers = new Set((this.#view.hidden_workers ?? []).map((key) => JSON.stringify(key)));
    for (const button of byId("roster").querySelectorAll("button")) {
      const { run, worker } = button.toggle;
      button.ariaPressed = !runs.has(run) && !workers.has(JSON.stringify([run, worker]));
    }
  }
}
