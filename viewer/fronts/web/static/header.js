// The bar at the top: the status, the options for all panels, and the runs and workers.

import { betweenClicks } from "./clicks.js";
import { badge, byId, element, setValue, showSmoothing, smoothingOf } from "./dom.js";
import { clock } from "./times.js";

const MOST_WITH_TEXT = 8;
const CALM = ["connecting", "waiting", "live", "paused", "ended"];

const shared = (name) => byId("shared").querySelector(`[name=${name}]`);

export class Header {
  #view = {};
  #activity = "waiting";
  #send;

  constructor(send) {
    this.#send = send;
    const restyle = (options) => send("restyle", { panel: null, options });
    byId("filter").oninput = ({ target }) => send("filter", { text: target.value });
    shared("smoothing").oninput = ({ target }) => restyle({ smoothing: smoothingOf(target) });
    shared("workers").onchange = ({ target }) => restyle({ workers: target.value || null });
    byId("theme").onclick = () => {
      send("shade", { theme: document.documentElement.className === "dark" ? "light" : "dark" });
    };
  }

  showView(view, isDark) {
    const style = view.style ?? {};
    this.#view = view;
    document.documentElement.className = isDark ? "dark" : "light";
    byId("theme").textContent = isDark ? "Light" : "Dark";
    setValue(byId("filter"), view.filter ?? "");
    showSmoothing(shared("smoothing"), style.smoothing ?? 0);
    shared("workers").value = style.workers === "auto" ? "" : (style.workers ?? "");
    this.#showToggles();
  }

  showRuns({ runs, title, activity, several, more }) {
    this.#activity = activity;
    byId("title").textContent = title || "plotcast";
    betweenClicks(this, () => {
      const focused = [...byId("roster").querySelectorAll("button")].indexOf(document.activeElement);
      const withText = runs.reduce((sum, run) => sum + run.count, 0) <= MOST_WITH_TEXT;
      byId("roster").replaceChildren(...runs.map((run) => this.#chipsOf(run, withText, several)));
      if (more) byId("roster").append(`and the workers of ${more} more runs`);
      byId("roster").querySelectorAll("button")[focused]?.focus();
      this.#showToggles();
    });
  }

  showStatus({ state, heardAt }) {
    const activity = this.#activity;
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
    // The header is out of sight behind an enlarged panel, and in a tab in the background.
    const isTroubled = !CALM.includes(status);
    const trouble = isTroubled && !isStale ? `A worker is in trouble: ${status}. Close this panel to see more.` : "";
    Object.assign(byId("detail-status"), { hidden: !trouble, textContent: trouble });
    document.title = `${isTroubled ? `(${status}) ` : ""}${byId("title").textContent} · plotcast`;
  }

  #chipsOf({ run, label, colour, shown, count, workers }, withText, several) {
    const chips = element("div", { className: "run" });
    const chip = (toggle, title, ...content) => {
      const onclick = ({ currentTarget }) => this.#show(currentTarget, currentTarget.ariaPressed !== "true");
      chips.append(element("button", { title, toggle, shown, onclick }, ...content));
    };
    const textOf = ([, , , text, time]) => (time === null ? text : `${text} ${clock(time)}`);
    const stateOf = (each) => element("span", { className: each[2] }, textOf(each));
    if (several && count === 1) {
      chip({ run }, `Show or hide ${label}`, badge(label, workers[0][1]), stateOf(workers[0]));
      return chips;
    }
    if (several) {
      const name = element("b", {}, label);
      name.style.color = colour;
      chip({ run }, `Show or hide ${label}`, name);
    }
    for (const each of workers) {
      const [worker, workerColour, condition] = each;
      const isCalm = ["live", "finished", "ended"].includes(condition);
      const content = [badge(worker, workerColour), withText || !isCalm ? stateOf(each) : ""];
      chip({ run, worker }, `Show or hide worker ${worker} (${textOf(each)})`, ...content);
    }
    if (workers.length < count) chips.append(`and ${count - workers.length} more`);
    return chips;
  }

  #show({ toggle: { run, worker }, shown }, on) {
    if (worker !== undefined) this.#send("worker", { run, worker, on });
    if (worker === undefined || (on && !shown)) {
      this.#send("runs", { request: { do: "tick", runs: [run], is_shown: on } });
    }
  }

  #showToggles() {
    const workers = new Set((this.#view.hidden_workers ?? []).map((key) => JSON.stringify(key)));
    for (const button of byId("roster").querySelectorAll("button")) {
      const { run, worker } = button.toggle;
      button.shown = this.#view.ticked?.[run] ?? button.shown;
      button.ariaPressed = button.shown && !workers.has(JSON.stringify([run, worker]));
    }
  }
}
