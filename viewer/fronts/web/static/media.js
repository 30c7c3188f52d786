// The players and clouds that lie over one panel's picture. See Player in scene.py.

import { Cloud } from "./cloud.js";
import { html } from "./elements.js";
import { AudioPlayer, VideoPlayer } from "./player.js";

/** @import { Offer } from "./messages.js" */

const KINDS = { video: VideoPlayer, audio: AudioPlayer, points: Cloud };

export class Media {
  element = html("div", { className: "media" });
  /** @type {(VideoPlayer | AudioPlayer | Cloud)[]} */
  #parts = [];
  #title;
  #magnified;

  /**
   * @param {string} title
   * @param {number} magnified CSS pixels in a logical one
   */
  constructor(title, magnified) {
    this.#title = title;
    this.#magnified = magnified;
  }

  /** @param {Offer[]} offers */
  show(offers) {
    if (offers.length !== this.#parts.length) {
      // Another run has come or gone, so what is playing may now lie under another's label.
      for (const part of this.#parts) part.stop();
      this.#parts = offers.map(({ kind }) => new KINDS[kind](this.#title, this.#magnified));
      this.element.replaceChildren(...this.#parts.map((part) => part.element));
    }
    offers.forEach((offer, n) => this.#parts[n].offer(offer));
  }

  /** Loads the clouds, since the pointer is near and a drag may follow. */
  prepare() {
    for (const part of this.#parts) if (part instanceof Cloud) part.load();
  }

  /**
   * @param {import("./cloud.js").Drag} drag
   * @param {number[]} end
   * @returns {boolean} whether a cloud follows it without the viewer
   */
  turn(drag, end) {
    return this.#parts.some((part) => part instanceof Cloud && part.turn(drag, end));
  }

  /** @param {boolean} isSent whether the viewer has been told where the drag ended */
  endTurn(isSent) {
    for (const part of this.#parts) if (part instanceof Cloud) part.release(isSent);
  }
}
