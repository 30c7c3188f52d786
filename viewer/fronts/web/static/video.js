// Plays a video over its strip of frames. It loops, and takes a newer clip at the end of a round.

import { html } from "./elements.js";
import { place } from "./placing.js";
import { Controls } from "./player.js";

export class VideoPlayer {
  #canvas = html("canvas");
  #screen = html("div", { className: "screen", hidden: true }, this.#canvas);
  element;
  #controls;
  #magnified;
  /** @type {Blob[]} each is decoded when it is shown, since all would not fit into memory */
  #frames = [];
  #wanted = -1;
  #isDecoding = false;
  #request = 0;

  /**
   * @param {string} title
   * @param {number} magnified
   */
  constructor(title, magnified) {
    this.#magnified = magnified;
    this.#controls = new Controls(title, {
      part: "frames",
      suffix: "webp",
      last: ({ numbers }) => numbers.frames - 1,
      describe: ({ numbers }, position) => `${position + 1} / ${numbers.frames}`,
      open: (_, content) => ([this.#frames, this.#wanted] = [split(content), -1]),
      play: (position) => this.#play(position),
      pause: () => cancelAnimationFrame(this.#request),
      seek: (position) => this.#show(position),
      close: () => ([this.#frames, this.#screen.hidden] = [[], true]),
    });
    this.element = html("div", {}, this.#screen, this.#controls.element);
  }

  /** @param {import("./media.js").Offer} offer */
  offer(offer) {
    place(this.#screen, offer.area, this.#magnified);
    this.#controls.offer(offer, this.#magnified);
  }

  stop() {
    this.#controls.stop();
  }

  /** @param {number} first */
  #play(first) {
    const [controls, started] = [this.#controls, performance.now()];
    const tick = () => {
      const fps = controls.loaded?.numbers.fps ?? 1;
      const position = first + Math.floor(((performance.now() - started) / 1000) * fps);
      if (!this.element.isConnected) return controls.stop();
      if (position >= this.#frames.length) {
        controls.report(this.#frames.length - 1);
        return controls.play();
      }
      this.#show(position);
      controls.report(position);
      this.#request = requestAnimationFrame(tick);
    };
    cancelAnimationFrame(this.#request);
    tick();
  }

  /**
   * If decoding falls behind, frames are skipped.
   * @param {number} position
   */
  async #show(position) {
    if (this.#wanted === (this.#wanted = position) || this.#isDecoding) return;
    this.#isDecoding = true;
    try {
      for (let shown = null; shown !== this.#frames[this.#wanted] && this.#frames[this.#wanted];) {
        const picture = await createImageBitmap((shown = this.#frames[this.#wanted]));
        const { width, height } = picture;
        Object.assign(this.#canvas, { width, height }).getContext("2d")?.drawImage(picture, 0, 0);
        this.#screen.hidden = !this.#frames.length;
        this.#canvas.classList.toggle("enlarged", width < this.#screen.clientWidth);
        picture.close();
      }
    } finally {
      this.#isDecoding = false;
    }
  }
}

/** @param {ArrayBuffer} content */
function split(content) {
  const [view, whole] = [new DataView(content), new Blob([content])];
  const frames = [];
  for (let start = 0; start < content.byteLength;) {
    const end = start + 4 + view.getUint32(start, true);
    frames.push(whole.slice(start + 4, (start = end)));
  }
  return frames;
}
