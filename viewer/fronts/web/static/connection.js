// The websocket: it reconnects by itself, and confirms messages once it has dealt with them.

import { Unpacker, named } from "./messages.js";
import { Unconfirmed } from "./unconfirmed.js";

const VIEWER_ENDED = 4000;
const STALE_MS = 6000; // three missed beats
const GIVE_UP_MS = 20000;
const LONGEST_RETRY_MS = 3000;

const token = new URLSearchParams(location.search).get("token");

export function address(route, parameters = {}) {
  return new URL(`${route}?${new URLSearchParams({ token, ...parameters })}`, location.href);
}

export class Connection {
  /** "connecting", "fresh", "stale" or "ended". */
  state = "connecting";
  heardAt = Date.now();
  unconfirmed = new Unconfirmed();
  #socket;
  #isGreeted = false;
  #retryMs = 250;
  #waitingSince = performance.now();
  #onMessage;
  #onState;

  constructor(onMessage, onState) {
    this.#onMessage = onMessage;
    this.#onState = onState;
    this.#connect();
    setInterval(() => this.#checkSilence(), 1000);
  }

  send(type, content = {}) {
    const message = JSON.stringify({ type, ...content });
    const waits = this.unconfirmed.note(type, message) && !this.#isGreeted;
    if (!waits && this.#socket.readyState === WebSocket.OPEN) this.#socket.send(message);
  }

  /** Call this once the viewer has been told the view and the panels in sight. */
  repeatUnconfirmed() {
    this.#isGreeted = true;
    for (const message of this.unconfirmed.restart()) this.#socket.send(message);
  }

  #connect() {
    const socket = (this.#socket = new WebSocket(address("socket").href.replace(/^http/, "ws")));
    let handled = Promise.resolve();
    let received = 0;
    const unpacker = new Unpacker();
    this.#isGreeted = false;
    this.#waitingSince = performance.now();
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => {
      const count = ++received;
      const message = typeof data === "string" ? JSON.parse(data) : unpacker.unpack(data);
      this.heardAt = Date.now();
      this.#waitingSince = performance.now();
      this.#retryMs = 250;
      this.#setState("fresh");
      handled = handled
        .then(() => message)
        .then((whole) => whole && socket === this.#socket && this.#onMessage(named(whole)))
        .catch(reportError)
        .then(() => socket === this.#socket && count === received && this.send("seen", { count }));
    };
    socket.onclose = ({ code }) => {
      const [hasEnded, delay] = [code === VIEWER_ENDED || this.state === "ended", this.#retryMs];
      this.#waitingSince = Infinity;
      handled.then(() => {
        this.#setState(hasEnded ? "ended" : "stale");
        setTimeout(() => this.#connect(), delay);
      });
      this.#retryMs = Math.min(2 * this.#retryMs, LONGEST_RETRY_MS);
    };
  }

  /** A broken tunnel or a frozen viewer closes nothing. */
  #checkSilence() {
    const silence = performance.now() - this.#waitingSince;
    if (silence > STALE_MS && this.state !== "ended") this.#setState("stale");
    if (silence > GIVE_UP_MS) {
      this.#socket.onclose = this.#socket.onmessage = null;
      this.#socket.close();
      this.#connect();
    }
  }

  #setState(state) {
    if (state !== this.state) {
      this.state = state;
      this.#onState();
    }
  }
}
