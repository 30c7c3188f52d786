// What differs between the runs that are shown.

import { html } from "./elements.js";
import { badgeOf } from "./placing.js";
import { lift, shortId } from "./run_list.js";

/**
 * @typedef {object} Differences
 * @property {[id: string, name: string, colour: string][]} runs
 * @property {number} more runs that are shown, but not compared
 * @property {[heading: string, rows: [string, (string | null)[]][], alike: number][]} sections
 */

/** @param {Differences} differences */
export function differencesOf({ runs, more, sections }) {
  if (runs.length < 2) return [html("p", {}, "Show two or more runs to see what differs.")];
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
