// The websocket: it reconnects by itself, and confirms each message once that has been dealt with.

const VIEWER_ENDED = 4000;
const STALE_MS = 6000; // three missed beats
const GIVE_UP_MS = 20000;
const LONGEST_RETRY_MS = 3000;

const token = new URLSearchParams(location.search).get("token");

export function address(route, parameters = {}) {
  return new URL(`${route}?${new URLSearchParams({ token, ...parameters })}`, location.href);
}

async function unpackTile(buffer) {
  const length = new DataView(buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  const deflated = new Response(new Uint8Array(buffer, 4 + length)).body;
  const inflated = deflated.pipeThrough(new DecompressionStream("deflate-raw"));
  const bytes = new Uint8ClampedArray(await new Response(inflated).arrayBuffer());
  return { ...header, type: "tile", pixels: new ImageData(bytes, header.width, header.height) };
}

export class Connection {
  /** "connecting", "fresh", "stale" or "ended". */
  state = "connecting";
  heardAt = Date.now();
  #socket;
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
    if (this.#socket.readyState === WebSocket.OPEN) {
      this.#socket.send(JSON.stringify({ type, ...content }));
    }
  }

  #connect() {
    const socket = (this.#socket = new WebSocket(address("socket").href.replace(/^http/, "ws")));
    let handled = Promise.resolve();
    let received = 0;
    this.#waitingSince = performance.now();
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => {
      const count = ++received;
      const message = typeof data === "string" ? JSON.parse(data) : unpackTile(data);
      this.heardAt = Date.now();
      this.#waitingSince = performance.now();
      this.#retryMs = 250;
      this.#setState("fresh");
      handled = handled
        .then(async () => this.#onMessage(await message))
        .catch(reportError)
        .then(() => socket === this.#socket && this.send("seen", { count }));
    };
    socket.onclose = ({ code }) => {
      this.#setState(code === VIEWER_ENDED || this.state === "ended" ? "ended" : "stale");
      this.#waitingSince = Infinity;
      setTimeout(() => this.#connect(), this.#retryMs);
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
