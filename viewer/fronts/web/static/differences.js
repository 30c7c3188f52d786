// What differs between the runs that are shown.

import { html } from "./elements.js";
import { badgeOf } from "./placing.js";
import { lift, shortId } from "./run_list.js";

/**
 * @typedef {object} Differences
 * @property {[id: string, name: string, colour: string][]} runs
 * @property {number} more runs that are shown, but not compared
 * @property {[heading: string, rows: [string, (string | null)[]][], alike: number][]} sections
 * @property {Comparison | null} comparison of two runs, or of one run's resume
 */

/**
 * What `plotcast diff` prints.
 * @typedef {object} Comparison
 * @property {string} heading
 * @property {[label: string, text: string][]} rows
 * @property {string[]} diff the lines of the unified diff
 */

/** @param {Differences} differences */
export function differencesOf(differences) {
  const { runs, comparison } = differences;
  const hint = runs.length < 2 ? "two runs" : "just two runs";
  const parts = comparison
    ? comparisonOf(comparison)
    : [html("p", {}, `Show ${hint} to see where their code, curves and time differ.`)];
  return runs.length < 2 ? parts : [...parts, ...tableOf(differences)];
}

// A live run's rows keep changing, but its diff does not, and so that is made only once.
let shownDiff = { text: "", element: html("pre") };

/** @param {Comparison} comparison */
function comparisonOf({ heading, rows, diff }) {
  const terms = rows.flatMap(([label, text]) => [html("dt", {}, label), html("dd", {}, text)]);
  const text = diff.join("\n");
  if (text !== shownDiff.text) {
    const lines = diff.map((line) => html("span", { className: kindOf(line) }, `${line}\n`));
    shownDiff = { text, element: html("pre", { ariaLabel: "Changes to the code" }, ...lines) };
  }
  const summary = [html("h3", {}, heading), html("dl", {}, ...terms)];
  return diff.length ? [...summary, shownDiff.element] : summary;
}

/** @param {string} line */
function kindOf(line) {
  if (/^(--- (a\/|\/dev)|\+\+\+ (b\/|\/dev)|@@)/.test(line)) return "place";
  return { "+": "added", "-": "removed" }[line[0]] ?? "";
}

/** @param {Differences} differences */
function tableOf({ runs, more, sections }) {
  const headings = runs.map(([id, name, colour]) => {
    const heading = html("th", { scope: "col" }, badgeOf(`${name} ${shortId(id)}`, colour));
    heading.onpointerenter = () => lift([id]);
    heading.onpointerleave = () => lift([]);
    return heading;
  });
  const bodies = sections.map(([heading, rows, alike]) => {
    const said = html("small", {}, `${rows.length} different, ${alike} the same`);
    const title = html("th", { colSpan: runs.length + 1 }, html("span", {}, heading, said));
    const lines = rows.map(([key, texts]) => {
      const cells = texts.map((text) => {
        const className = text === null ? "absent" : text === texts[0] ? "" : "other";
        return html("td", { className }, text ?? "not set");
      });
      return html("tr", {}, html("th", { scope: "row" }, key), ...cells);
    });
    return html("tbody", {}, html("tr", { className: "heading" }, title), ...lines);
  });
  const table = html(
    "table",
    {},
    html("thead", {}, html("tr", {}, html("th"), ...headings)),
    ...bodies,
  );
  const note = `These are the first ${runs.length}. ${more} more runs are shown, but not compared.`;
  return more ? [html("p", {}, note), table] : [table];
}
