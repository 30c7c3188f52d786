// What the players of video and sound share: the controls, and the clip that is loaded.

import { html, setText } from "./elements.js";
import { fetchMedia, mediaAddress } from "./fetching.js";
import { place } from "./placing.js";

/** @typedef {import("./media.js").Offer} Offer */

/**
 * @typedef {object} Clip
 * @property {string} part what is fetched to play it
 * @property {string} suffix of the file that is saved
 * @property {(offer: Offer) => number} last the highest position
 * @property {(offer: Offer, content: ArrayBuffer) => void} open
 * @property {(position: number) => unknown} play it calls `report` until it is paused
 * @property {() => void} pause
 * @property {(position: number) => void} seek
 * @property {(offer: Offer, position: number) => string} describe
 * @property {() => void} close
 */

export class Controls {
  #button = html("button");
  #slider = html("input", { type: "range", min: "0", step: "1", value: "0" });
  #text = html("span");
  #back = html("button", { hidden: true, title: "Back to the newest" }, "×");
  #save = html("a", { className: "button" }, "⤓");
  element = html("div", { className: "player" });
  /** @type {Offer | undefined} what the panel shows */
  offered;
  /** @type {Offer | undefined} what is being played, which may be older */
  loaded;
  isPlaying = false;
  /** @type {Promise<boolean> | undefined} */
  #loading;
  #clip;
  #title;

  /**
   * @param {string} title
   * @param {Clip} clip
   */
  constructor(title, clip) {
    this.#title = title;
    this.#clip = clip;
    this.element.append(this.#button, this.#slider, this.#text, this.#back, this.#save);
    this.#slider.ariaLabel = `Position in ${title}`;
    this.#back.ariaLabel = `Close the player of ${title}`;
    this.#save.ariaLabel = this.#save.title = `Save as ${clip.suffix.toUpperCase()}`;
    this.#button.onclick = () => (this.isPlaying ? this.pause() : this.play());
    this.#back.onclick = () => this.stop();
    this.#slider.oninput = async () => {
      this.pause();
      if (await this.#load()) this.#seek();
    };
    this.#setPlaying(false);
  }

  /**
   * A clip that is playing or paused stays, and says which step it is of.
   * @param {Offer} offer
   * @param {number} magnified
   */
  offer(offer, magnified) {
    const isNew = offer.id !== this.offered?.id;
    this.offered = offer;
    place(this.element, offer.bar, magnified);
    this.#save.href = mediaAddress(offer.id, this.#clip.suffix);
    this.#save.download = `${this.#title} ${offer.step}.${this.#clip.suffix}`;
    if (isNew && !this.isPlaying && !this.#loading && !this.#slider.valueAsNumber) this.stop();
    else if (isNew) this.report(this.#slider.valueAsNumber);
  }

  async play() {
    const isAtEnd = this.#slider.value === this.#slider.max;
    if (isAtEnd) this.#slider.value = "0";
    if (!this.#slider.valueAsNumber && this.loaded?.id !== this.offered?.id)
      this.loaded = undefined;
    this.#setPlaying(true);
    if (!(await this.#load()) || !this.isPlaying) return;
    try {
      await this.#clip.play(this.#slider.valueAsNumber);
    } catch (error) {
      if (this.isPlaying) this.#fail(error);
    }
  }

  pause() {
    this.#setPlaying(false);
    this.#clip.pause();
  }

  stop() {
    this.pause();
    this.#clip.close();
    this.loaded = undefined;
    this.report(0);
  }

  /** @param {number} position */
  report(position) {
    const offer = this.loaded ?? this.offered;
    if (!offer) return;
    Object.assign(this.#slider, { max: this.#clip.last(offer), value: position });
    const step = offer.id === this.offered?.id ? "" : `step ${offer.step} · `;
    setText(this.#text, (this.#slider.ariaValueText = step + this.#clip.describe(offer, position)));
    this.#back.hidden = !this.loaded;
  }

  #seek() {
    this.#clip.seek(this.#slider.valueAsNumber);
    this.report(this.#slider.valueAsNumber);
  }

  /** @returns {Promise<boolean>} whether there is a clip */
  async #load() {
    const offer = this.offered;
    if (this.loaded || !offer) return Boolean(offer);
    setText(this.#text, "loading…");
    this.#loading ??= fetchMedia(offer.id, this.#clip.part)
      .then((content) => {
        this.#clip.open((this.loaded = offer), content);
        return true;
      })
      .catch((error) => (this.#fail(error), false))
      .finally(() => (this.#loading = undefined));
    return this.#loading;
  }

  /** @param {unknown} error */
  #fail(error) {
    this.stop();
    setText(this.#text, error instanceof Error ? error.message : String(error));
  }

  /** @param {boolean} isPlaying */
  #setPlaying(isPlaying) {
    this.isPlaying = isPlaying;
    this.#button.className = isPlaying ? "pause" : "play";
    this.#button.ariaLabel = `${isPlaying ? "Pause" : "Play"} ${this.#title}`;
  }
}
