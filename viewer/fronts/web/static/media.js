// The players and clouds that lie over one panel's picture. See Player in scene.py.

import { Cloud } from "./cloud.js";
import { html } from "./elements.js";
import { AudioPlayer, VideoPlayer } from "./player.js";

/** @import { Offer } from "./messages.js" */

const KINDS = { video: VideoPlayer, audio: AudioPlayer, points: Cloud };

export class Media {
  element = html("div", { className: "media" });
  /** @type {Map<string, VideoPlayer | AudioPlayer | Cloud>} by owner */
  #parts = new Map();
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

  /**
   * @param {Offer[]} offers
   * @param {boolean} isChosen whether the user has asked for them, or else the job has sent news
   */
  show(offers, isChosen = false) {
    // Each player belongs to one worker, so that no clip comes to lie under another's label.
    const known = this.#parts;
    this.#parts = new Map();
    for (const offer of offers) {
      const owner = JSON.stringify(offer.owner);
      const part = known.get(owner) ?? new KINDS[offer.kind](this.#title, this.#magnified);
      this.#parts.set(owner, part);
      part.offer(offer, isChosen);
    }
    for (const [owner, part] of known) if (!this.#parts.has(owner)) part.stop();
    if (String([...known.keys()]) !== String([...this.#parts.keys()])) {
      this.element.replaceChildren(...[...this.#parts.values()].map((part) => part.element));
    }
  }

  get #clouds() {
    return [...this.#parts.values()].filter((part) => part instanceof Cloud);
  }

  /** Loads the clouds, since the pointer is near and a drag may follow. */
  prepare() {
    for (const cloud of this.#clouds) cloud.load();
  }

  /**
   * @param {import("./cloud.js").Drag} drag
   * @param {number[]} end
   * @returns {boolean} whether a cloud follows it without the viewer
   */
  turn(drag, end) {
    return this.#clouds.some((cloud) => cloud.turn(drag, end));
  }

  /** @param {boolean} isSent whether the viewer has been told where the drag ended */
  endTurn(isSent) {
    for (const cloud of this.#clouds) cloud.release(isSent);
  }
}
