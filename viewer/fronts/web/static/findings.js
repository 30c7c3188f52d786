// The findings above the panels. A hang's text changes every second, so rows are kept and only
// their text is replaced: a stack that was opened stays open, and no click is lost.

import { html, setText } from "./elements.js";

/**
 * @typedef {object} Finding
 * @property {string} kind
 * @property {boolean} [isGrave] whether it stopped its run
 * @property {boolean} [isWarning] whether something only looks wrong
 * @property {string} [run] its run's label, if the viewer has several
 * @property {string} headline
 * @property {string[]} [details]
 * @property {string[]} [stack]
 * @property {import("./output.js").Whose} [culprit] its worker is null if none can be named
 */

/**
 * @param {HTMLElement} list
 * @param {{findings: Finding[], more: number}} message
 * @param {import("./output.js").OpenOutput} openOutput
 */
export function showFindings(list, { findings, more }, openOutput) {
  const rows = [...findings];
  if (more) rows.push({ kind: "more", headline: `and ${more} more; see plotcast why` });
  list.classList.toggle("many", new Set(findings.map(({ run }) => run)).size > 2);
  while (list.children.length > rows.length) list.lastElementChild?.remove();
  while (list.children.length < rows.length) list.append(emptyRow());
  rows.forEach((finding, n) => fill(list.children[n], finding, openOutput));
}

function emptyRow() {
  const [row, stack, opener] = ["li", "details", "summary"].map((tag) =>
    document.createElement(tag),
  );
  opener.textContent = "Stack";
  stack.append(opener, document.createElement("pre"));
  row.append(html("button"), document.createElement("b"), document.createElement("p"), stack);
  return row;
}

/**
 * Gives each detail an element, since a quoted line of source gets a fixed font.
 * @param {Element} paragraph
 * @param {string[]} details
 */
function showDetails(paragraph, details) {
  while (paragraph.children.length > details.length) paragraph.lastElementChild?.remove();
  while (paragraph.children.length < details.length) paragraph.append(html("span"));
  details.forEach((detail, n) => {
    const line = /** @type {HTMLElement} */ (paragraph.children[n]);
    line.style.fontFamily = /^ +\d+ \| /.test(detail) ? "ui-monospace, monospace" : "";
    setText(line, n ? `\n${detail}` : detail);
  });
}

/**
 * @param {Element} row
 * @param {Finding} finding
 * @param {import("./output.js").OpenOutput} openOutput
 */
function fill(row, finding, openOutput) {
  const { kind, isGrave, isWarning, run, headline, details = [], stack = [], culprit } = finding;
  const button = /** @type {HTMLElement} */ (row.querySelector("button"));
  button.hidden = !culprit;
  button.onclick = () => culprit && openOutput(culprit);
  setText(button, culprit?.worker ? `Output of worker ${culprit.worker}` : "Output of the run");
  row.className = isGrave ? `${kind} grave` : kind;
  const title = [isWarning && "warning", run, headline].filter(Boolean).join(": ");
  setText(row.querySelector("b"), title);
  showDetails(/** @type {Element} */ (row.querySelector("p")), details);
  setText(row.querySelector("pre"), stack.join("\n"));
  row.querySelector("details")?.toggleAttribute("hidden", !stack.length);
}
