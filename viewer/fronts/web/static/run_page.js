// One run's page, above its findings and panels.

import { html, setText } from "./elements.js";
import { clock } from "./times.js";

/**
 * What the page shows. For a run that the viewer does not have, only the id is given.
 * @typedef {object} Page
 * @property {string} id
 * @property {string} [name]
 * @property {string} colour
 * @property {string} outcome
 * @property {number} started
 * @property {number} workers
 * @property {string[]} tags
 * @property {string} note
 * @property {boolean} isRecorded
 * @property {[heading: string, rows: string[][]][]} sections
 */

const LONGEST_NAME = 512;
const SAVE_DELAY_MS = 400;

export class RunPage {
  #name = html("input", { className: "title", ariaLabel: "Name", maxLength: LONGEST_NAME });
  #outcome = html("b");
  #about = html("span");
  #tags = html("span", { className: "tags" });
  #newTag = html("input", {
    placeholder: "Add a tag",
    ariaLabel: "Add a tag",
    maxLength: LONGEST_NAME,
  });
  #note = html("textarea", { placeholder: "Note", ariaLabel: "Note", rows: 2 });
  #saved = html("p", { role: "status", className: "saved" });
  #edits = html("fieldset", {}, html("p", {}, this.#tags, this.#newTag), this.#note, this.#saved);
  #sections = html("div", { className: "facts" });
  #output = html("button", { title: "What this run printed" }, "Its output");
  #close = html("button", { title: "Back to all runs (Esc)" }, "All runs");
  element = html(
    "article",
    { className: "card run-page", ariaLabel: "Run" },
    html("p", {}, this.#name, this.#output, this.#close),
    html("p", {}, this.#outcome, this.#about),
    this.#edits,
    this.#sections,
  );
  /** @type {Page | undefined} */
  #page;
  /** Whether the field has the user's own text, which may be newer than the viewer's. */
  #isTyped = false;
  /** @type {number | undefined} */
  #timer;
  #ask;

  /**
   * @param {import("./run_list.js").Ask} ask
   * @param {import("./output.js").OpenOutput} openOutput
   */
  constructor(ask, openOutput) {
    this.#ask = ask;
    this.#output.onclick = () => openOutput({ run: this.#page?.id ?? null, worker: null });
    this.#close.onclick = () => ask({ do: "visit", run: null });
    this.#note.onchange = () => this.#saveNote();
    this.#note.oninput = () => {
      this.#isTyped = true;
      setText(this.#saved, "Not saved yet");
      this.#timer ??= setTimeout(() => this.#saveNote(), SAVE_DELAY_MS);
    };
    addEventListener("beforeunload", () => this.#leaveFields());
    this.#name.onchange = () => {
      if (this.#name.value.trim()) this.#edit({ name: this.#name.value.trim() });
      else this.#name.value = this.#page?.name ?? "";
    };
    this.#newTag.onchange = () => {
      const tag = this.#newTag.value.trim();
      if (tag) this.#edit({ tags: { [tag]: true } });
      this.#newTag.value = "";
    };
  }

  /** @param {Page} page */
  show(page) {
    const before = this.#page?.id === page.id ? this.#page : undefined;
    // Leaving a field saves it, which must happen while its run is still the one that is shown.
    if (!before) this.#leaveFields();
    this.#isTyped &&= Boolean(before);
    this.#page = page;
    this.#name.hidden = this.#edits.hidden = this.#sections.hidden = page.name === undefined;
    this.#output.hidden = this.#name.hidden;
    if (page.name === undefined) {
      setText(this.#outcome, "");
      setText(this.#about, `This viewer has no run ${page.id}.`);
      return;
    }
    /** @param {keyof Page} part */
    const isNew = (part) => JSON.stringify(before?.[part]) !== JSON.stringify(page[part]);
    if (isNew("name")) this.#name.value = page.name;
    if (!before || (isNew("note") && !this.#isTyped)) this.#note.value = page.note;
    if (!before) setText(this.#saved, "");
    this.#showSaved();
    if (isNew("tags")) this.#tags.replaceChildren(...page.tags.map((tag) => this.#chip(tag)));
    this.#name.readOnly = this.#edits.disabled = !page.isRecorded;
    this.element.style.setProperty("--colour", page.colour);
    this.#outcome.className = page.outcome;
    setText(this.#outcome, page.outcome);
    const about = [page.id, `${page.workers} ${page.workers === 1 ? "worker" : "workers"}`];
    if (page.started > 0) about.push(`started ${clock(page.started)}`);
    if (!page.isRecorded) about.push("not recorded here, so it cannot be edited");
    setText(this.#about, about.join("  ·  "));
    page.sections.forEach((section, n) => {
      if (JSON.stringify(before?.sections?.[n]) === JSON.stringify(section)) return;
      const old = this.#sections.children[n];
      const [made, scrollTop] = [sectionOf(...section), old?.scrollTop ?? 0];
      if (old) old.replaceWith(made);
      else this.#sections.append(made);
      made.scrollTop = scrollTop;
    });
  }

  #leaveFields() {
    for (const field of [this.#name, this.#newTag, this.#note]) field.blur();
    this.#saveNote();
  }

  #saveNote() {
    if (this.#timer === undefined) return;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#edit({ note: this.#note.value });
  }

  /** A note counts as saved only once the viewer has read it back. */
  #showSaved() {
    if (!this.#isTyped || this.#timer !== undefined) return;
    this.#isTyped = this.#note.value !== this.#page?.note;
    setText(this.#saved, this.#isTyped ? "Not saved yet" : "Saved");
  }

  /** @param {object} change */
  #edit(change) {
    this.#ask({ do: "edit", run: this.#page?.id, ...change });
  }

  /** @param {string} tag */
  #chip(tag) {
    const onclick = () => this.#edit({ tags: { [tag]: false } });
    return html("button", { ariaLabel: `Remove the tag ${tag}`, onclick }, `${tag} ×`);
  }
}

/**
 * @param {string} heading
 * @param {string[][]} rows
 */
function sectionOf(heading, rows) {
  const entries = rows.flatMap(([key, text]) => [html("dt", {}, key), html("dd", {}, text)]);
  const content = rows.length ? html("dl", {}, ...entries) : "none";
  const about = { tabIndex: 0, role: "group", ariaLabel: heading };
  return html("div", about, html("h3", {}, heading), content);
}
