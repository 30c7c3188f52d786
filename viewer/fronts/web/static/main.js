// Joins the page's parts to the connection. The viewer holds the view; the address keeps a copy.

import { keepView, viewInAddress } from "./bookmark.js";
import { AxisChoice, Choices } from "./choices.js";
import { Connection, address } from "./connection.js";
import { Detail } from "./detail.js";
import { byId, showNotice } from "./dom.js";
import { Expressions } from "./expressions.js";
import { showFindings } from "./findings.js";
import { foreseen, isForeseen } from "./foreseen.js";
import { Grid } from "./grid.js";
import { Header } from "./header.js";
import { listenToKeys, showHelp } from "./keyboard.js";
import { Lines } from "./lines.js";
import { markOutdated } from "./outdated.js";
import { OutputPane } from "./output.js";
import { Pager } from "./pager.js";
import { idOf } from "./panel.js";
import { ProfilePane } from "./profile.js";
import { Received } from "./received.js";
import { Runs } from "./runs.js";

const MOST_IN_SIGHT = 400;

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let tab = "";
let waitingText = "";
let view = viewInAddress();
let told = {}; // the viewer's view, of which `view` is the text
let wanted = {};
let reported = "";
let finalStamps = new Set();

function send(type, content) {
  connection.send(type, type === "key" ? { at: panelOf(content.panel)?.pointer, ...content } : content);
  if (isForeseen(type)) showView();
}

const saveAddress = (parameters) => address("save", { tab, ...parameters });
const header = new Header(send);
const grid = new Grid(send, reportViewport);
const detail = new Detail(send, reportViewport, saveAddress);
const output = new OutputPane(
  (choice) => send("output", { choice }),
  () => connection.unconfirmed.count,
);
const runs = new Runs((request) => send("runs", { request }), output.open);
const profile = new ProfilePane((choice) => send("profile", { choice }));
const choices = new Choices(send);
const expressions = new Expressions(send);
const pager = new Pager(send);
const received = new Received();
const inSight = () => (detail.panel ? [detail.panel] : grid.inSight);
const panelOf = (key) => (idOf(detail.panel?.key) === idOf(key) ? detail.panel : grid.find(key));
const lines = new Lines(
  inSight,
  (panel) => received.of(panel.key).values,
  (key) => send("want", { panel: key }),
);

function showView() {
  const before = wanted;
  wanted = foreseen(told, connection.unconfirmed.messages);
  choices.showView(wanted);
  choices.showEnlargedPin(wanted.enlarged);
  expressions.offerRemoval(byId("remove"), wanted.enlarged, wanted.expressions);
  runs.showView(wanted);
  pager.showView(wanted);
  header.showView(wanted, wanted.theme ? wanted.theme === "dark" : prefersDark.matches);
  header.showStatus(connection);
  if (idOf(before.sheets) === idOf(wanted.sheets)) return;
  for (const panel of [...grid.panels, detail.panel]) panel?.chooseRows(rowChoiceOf(panel));
}

const rowChoiceOf = ({ key: [name] }) => (Object.hasOwn(wanted.sheets ?? {}, name) ? wanted.sheets[name] : {});

function open() {
  send("open", { view, prefers_dark: prefersDark.matches });
}

function reportViewport() {
  const panels = document.hidden ? [] : inSight();
  const viewport = {
    panels: panels.slice(0, MOST_IN_SIGHT).map((panel) => [panel.key, ...panel.size]),
    scale: panels[0]?.scale ?? 1,
  };
  if (reported === (reported = JSON.stringify(viewport))) return;
  received.keep(viewport.panels.map(([key]) => key));
  send("viewport", viewport);
}

function showConnection() {
  header.showStatus(connection);
  lines.hasViewer = connection.state === "fresh";
  markOutdated([...grid.panels, ...(detail.panel ? [detail.panel] : [])], connection.state, finalStamps);
}

function enlargeNext(step) {
  const keys = grid.keys;
  const place = keys.map(idOf).indexOf(idOf(wanted.enlarged ?? detail.panel.key)) + step;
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
    byId("save-report").href = saveAddress({ as: "html" });
    showHelp(message.help);
    open();
    reported = "";
    reportViewport();
    connection.repeatUnconfirmed();
    finalStamps = new Set();
  },
  beat() {},
  end: ({ final }) => (finalStamps = new Set(final)),
  scalars: ({ names }) => (AxisChoice.names = names),
  notice: ({ text }) => showNotice(text),
  layout({ sections, total, paging }) {
    grid.arrange(sections);
    pager.show(paging);
    choices.showPins(grid.panels);
    for (const { key, actions } of grid.panels) {
      expressions.offerRemoval(actions.querySelector(".remove"), key, told.expressions);
    }
    const why = total ? "No plot matches the filter." : waitingText;
    byId("empty").textContent = sections.length ? "" : why;
  },
  view(message) {
    ({ address: view, view: told } = message);
    connection.unconfirmed.confirm(message.actions);
    showView();
    lines.isLinked = Boolean(told.linked);
    lines.read();
    keepView(view);
  },
  roster(message) {
    header.showRuns(message);
    header.showStatus(connection);
  },
  ...runs.handlers,
  findings: (message) => showFindings(byId("findings"), message, output.open),
  output: (message) => output.show(message),
  derived: (message) => expressions.showAnswer(message),
  detail: (message) => detail.show(message, message.actions < connection.unconfirmed.count),
  profile: (message) => profile.show(message),
  reading(message) {
    for (const panel of inSight()) {
      panel.showReading(idOf(panel.key) === idOf(message.panel) ? message : null);
    }
  },
  tile(tile) {
    const [{ pixels, rows }, panel] = [received.take(tile), panelOf(tile.panel)];
    // One that was drawn for another size is on its way out.
    if (!pixels || idOf(panel?.size) !== idOf([tile.width, tile.height])) return;
    if (panel === detail.panel) panel.paint(tile, pixels);
    else grid.paint(tile, pixels);
    panel.showRows(rows, rowChoiceOf(panel));
    lines.refresh(panel);
  },
  values(message) {
    received.take(message);
    if (panelOf(message.panel)) lines.refresh(panelOf(message.panel));
  },
  sheet(message) {
    const { rows } = received.take(message);
    panelOf(message.panel)?.showRows(rows, rowChoiceOf({ key: message.panel }));
  },
};

const connection = new Connection(
  (message) => handlers[message.type](message),
  showConnection,
);

listenToKeys(send, grid, detail, runs);
watchDensity();
document.addEventListener("aim", () => lines.read());
byId("previous").onclick = () => enlargeNext(-1);
byId("next").onclick = () => enlargeNext(1);
byId("show-help").onclick = () => byId("help").showModal();
byId("quit").onclick = () => confirm("Quit the viewer? Its plots are gone then.") && send("quit");
prefersDark.onchange = open;
document.onvisibilitychange = reportViewport;
new ResizeObserver(reportViewport).observe(byId("stage"));
addEventListener("hashchange", () => {
  view = viewInAddress();
  connection.unconfirmed.forget();
  open();
});
