// Joins the page's parts to the connection. The viewer holds the view; the address keeps a copy.

import { Connection, address } from "./connection.js";
import { Detail } from "./detail.js";
import { byId, showNotice } from "./dom.js";
import { showFindings } from "./findings.js";
import { Grid } from "./grid.js";
import { Header } from "./header.js";
import { listenToKeys, showHelp } from "./keyboard.js";
import { idOf } from "./panel.js";
import { Runs } from "./runs.js";

const MOST_IN_SIGHT = 400;
const ADDRESS_DELAY_MS = 150; // browsers limit how often the address may change

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let tab = "";
let waitingText = "";
let view = viewInAddress();
let addressTimer;
let reported = "";

const send = (type, content) => connection.send(type, content);
const saveAddress = (parameters) => address("save", { tab, ...parameters });
const header = new Header(send);
const grid = new Grid(send, reportViewport);
const detail = new Detail(send, reportViewport, saveAddress);
const runs = new Runs((request) => send("runs", { request }));

function viewInAddress() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash; // the viewer will say that it is damaged
  }
}

function open() {
  send("open", { view, prefers_dark: prefersDark.matches });
}

function reportViewport() {
  const panels = document.hidden ? [] : detail.panel ? [detail.panel] : grid.inSight;
  const viewport = {
    panels: panels.slice(0, MOST_IN_SIGHT).map((panel) => [panel.key, ...panel.size]),
    scale: panels[0]?.scale ?? 1,
  };
  if (reported !== (reported = JSON.stringify(viewport))) send("viewport", viewport);
}

function enlargeNext(step) {
  const keys = grid.keys;
  const place = keys.map(idOf).indexOf(idOf(detail.panel.key)) + step;
  send("enlarge", { panel: keys.at(place % keys.length) ?? null });
}

/** A move to a screen of another density resizes nothing. */
function watchDensity() {
  const density = matchMedia(`(resolution: ${devicePixelRatio}dppx)`);
  density.addEventListener("change", () => (reportViewport(), watchDensity()), { once: true });
}

const handlers = {
  hello(message) {
    ({ tab, waiting: waitingText } = message);
    byId("save-all").href = saveAddress({ as: "pdf" });
    showHelp(message.help);
    open();
    reported = "";
    reportViewport();
  },
  beat() {},
  notice: ({ text }) => showNotice(text),
  layout({ sections, total }) {
    grid.arrange(sections);
    const why = total ? "No plot matches the filter." : waitingText;
    byId("empty").textContent = sections.length ? "" : why;
  },
  view(message) {
    view = message.address;
    header.showView(message.view, message.dark);
    header.showStatus(connection);
    clearTimeout(addressTimer);
    addressTimer = setTimeout(() => {
      const hash = view && `#${encodeURIComponent(view)}`;
      history.replaceState(null, "", location.href.split("#")[0] + hash);
    }, ADDRESS_DELAY_MS);
  },
  roster(message) {
    header.showRuns(message);
    header.showStatus(connection);
  },
  workspace: (message) => runs.receive(message),
  findings: (message) => showFindings(byId("findings"), message),
  detail: (message) => detail.show(message),
  reading(message) {
    for (const panel of detail.panel ? [detail.panel] : grid.inSight) {
      panel.showReading(idOf(panel.key) === idOf(message.panel) ? message : null);
    }
  },
  tile(tile) {
    // One that was drawn for another size is on its way out.
    const fits = (panel) =>
      panel && idOf([panel.key, ...panel.size]) === idOf([tile.panel, tile.width, tile.height]);
    if (fits(detail.panel)) detail.panel.paint(tile);
    else if (fits(grid.find(tile.panel))) grid.paint(tile);
  },
};

const connection = new Connection(
  (message) => handlers[message.type](message),
  () => header.showStatus(connection),
);

listenToKeys(send, grid, detail);
watchDensity();
byId("previous").onclick = () => enlargeNext(-1);
byId("next").onclick = () => enlargeNext(1);
byId("show-help").onclick = () => byId("help").showModal();
byId("quit").onclick = () => confirm("Quit the viewer? Its plots are gone then.") && send("quit");
prefersDark.onchange = open;
document.onvisibilitychange = reportViewport;
new ResizeObserver(reportViewport).observe(byId("stage"));
addEventListener("hashchange", () => {
  clearTimeout(addressTimer);
  view = viewInAddress();
  open();
});
