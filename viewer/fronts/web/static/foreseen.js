// The view as it will be once the viewer has dealt with all that the page has sent.
//
// Controls show this view, and ask for their next state from it. So a second click undoes the first
// even if that has not been answered yet, and a late answer takes nothing back. What follows from
// the view, such as the panels, comes only from the viewer.

/**
 * @template Item
 * @param {Item[] | undefined} items
 * @param {Item} item
 * @param {boolean} isIn
 */
function including(items, item, isIn) {
  const others = (items ?? []).filter((other) => JSON.stringify(other) !== JSON.stringify(item));
  return isIn ? [...others, item] : others;
}

/**
 * For each type of message in protocol.py, the parts of the view that it sets.
 * @type {Record<string, (message: any, view: any) => object | undefined>}
 */
const EFFECTS = {
  switch: ({ option, on }) => ({ [option]: on }),
  shade: ({ theme }) => ({ theme }),
  filter: ({ text }) => ({ filter: text }),
  page: ({ number }) => ({ page: number }),
  profile: ({ choice }) => ({ profile: choice }),
  enlarge: ({ panel }) => ({ enlarged: panel }),
  pin: ({ panel, on }, { pinned }) => ({ pinned: including(pinned, panel, on) }),
  rows: ({ panel: [name], chosen }, { sheets }) => ({ sheets: { ...sheets, [name]: chosen } }),
  restyle: ({ panel, options }, { style }) => (panel ? {} : { style: { ...style, ...options } }),
  worker: ({ run, worker, on }, view) => ({
    hidden_workers: including(view.hidden_workers, [run, worker], !on),
  }),
  runs: ({ request }, view) => REQUESTS[request.do]?.(request, view),
};

/**
 * The same for the requests in run_requests.py.
 * @type {typeof EFFECTS}
 */
const REQUESTS = {
  arrange: ({ workspace }) => ({ workspace }),
  columns: ({ columns }, { runs }) => ({ runs: { ...runs, columns } }),
  group: ({ columns }, { runs }) => ({ runs: { ...runs, group_by: columns } }),
  colour: ({ column }, { runs }) => ({ runs: { ...runs, colour_by: column } }),
  visit: ({ run }, { runs }) => ({ runs: { ...runs, page: run } }),
  sort: ({ column, descends }, { runs }) => ({
    runs: { ...runs, sort: descends ? `-${column}` : column },
  }),
  // Only the viewer knows which runs the view then shows, so these are kept apart.
  tick: ({ runs, is_shown: isShown }, { ticked }) => ({
    ticked: { ...ticked, ...Object.fromEntries(runs.map((/** @type {string} */ id) => [id, isShown])) },
  }),
};

/**
 * @param {object} view the last that the viewer has sent
 * @param {string[]} messages those that it does not reflect yet, as JSON
 */
export function foreseen(view, messages) {
  return messages
    .map((text) => JSON.parse(text))
    .reduce((known, message) => ({ ...known, ...EFFECTS[message.type]?.(message, known) }), view);
}

/** @param {string} type of a message */
export const isForeseen = (type) => type in EFFECTS;
