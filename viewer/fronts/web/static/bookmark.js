// The copy of the view in the page's address.

const DELAY_MS = 150; // Browsers limit how often the address may change.

/** @type {number | undefined} */
let timer;
/** @type {string | undefined} a view that is not in the address yet */
let waiting;

export function viewInAddress() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash; // The viewer will say that it is damaged.
  }
}

/**
 * Returns where in the site a view is: on which run's page, and whether a panel is enlarged.
 * @param {string} view
 * @returns {string | null} null if it is damaged
 */
function placeOf(view) {
  try {
    const { runs, enlarged } = JSON.parse(view || "{}");
    return JSON.stringify([runs?.page ?? null, Boolean(enlarged)]);
  } catch {
    return null;
  }
}

/** @param {string} view */
const addressOf = (view) => location.href.split("#")[0] + (view && `#${encodeURIComponent(view)}`);

function write() {
  if (waiting !== undefined) history.replaceState(null, "", addressOf(waiting));
  forgetView();
}

/** Drops a view that is still waiting, since the user has gone to another address. */
function forgetView() {
  clearTimeout(timer);
  waiting = undefined;
}

/**
 * Puts the view into the address. One at another place gets its own entry, for the Back button.
 * @param {string} view
 */
export function keepView(view) {
  const before = placeOf(waiting ?? viewInAddress());
  if (before !== null && before !== placeOf(view)) {
    write();
    history.pushState(null, "", addressOf(view));
  } else {
    forgetView();
    [waiting, timer] = [view, setTimeout(write, DELAY_MS)];
  }
}

addEventListener("beforeunload", write);
// This comes at once. Before `hashchange` does, the timer could overwrite the entry gone back to.
addEventListener("popstate", forgetView);
addEventListener("hashchange", forgetView);
