// Plays a sound, and moves a line over its waveform. Positions are in milliseconds.

import { html } from "./elements.js";
import { place } from "./placing.js";
import { Controls } from "./player.js";

export class AudioPlayer {
  #audio = html("audio");
  #line = html("div", { className: "playhead", hidden: true });
  element;
  #controls;
  #magnified;
  #request = 0;

  /**
   * @param {string} title
   * @param {number} magnified
   */
  constructor(title, magnified) {
    this.#magnified = magnified;
    this.#controls = new Controls(title, {
      part: "wav",
      suffix: "wav",
      last: ({ numbers }) => Math.ceil(numbers.seconds * 1000),
      describe: ({ numbers }, position) =>
        `${(position / 1000).toFixed(1)} / ${numbers.seconds.toFixed(1)} s`,
      open: (_, content) => this.#open(new Blob([content], { type: "audio/wav" })),
      play: (position) => this.#play(position),
      pause: () => (cancelAnimationFrame(this.#request), this.#audio.pause()),
      seek: (position) => this.#moveLine(position / 1000),
      close: () => this.#open(null),
    });
    this.#audio.onended = () => this.stop();
    this.element = html("div", {}, this.#audio, this.#line, this.#controls.element);
  }

  /** @param {import("./media.js").Offer} offer */
  offer(offer) {
    this.#controls.offer(offer, this.#magnified);
    this.#line.hidden = true; // the axis may have moved
  }

  stop() {
    this.#controls.stop();
  }

  /** @param {Blob | null} sound */
  #open(sound) {
    URL.revokeObjectURL(this.#audio.src);
    if (sound) this.#audio.src = URL.createObjectURL(sound);
    else this.#audio.removeAttribute("src");
    this.#line.hidden = true;
  }

  /** @param {number} position */
  #play(position) {
    const tick = () => {
      if (!this.element.isConnected) return this.stop();
      this.#controls.report(Math.round(this.#audio.currentTime * 1000));
      this.#moveLine(this.#audio.currentTime);
      this.#request = requestAnimationFrame(tick);
    };
    this.#audio.currentTime = position / 1000;
    cancelAnimationFrame(this.#request);
    tick();
    return this.#audio.play();
  }

  /** @param {number} seconds */
  #moveLine(seconds) {
    const { offered, loaded } = this.#controls;
    if (!offered) return;
    const [left, top, width, height] = offered.area;
    const share = (seconds - offered.numbers.from) / (offered.numbers.to - offered.numbers.from);
    this.#line.hidden = offered.id !== loaded?.id || !(share >= 0 && share <= 1);
    place(this.#line, [left + share * width, top, 1.5, height], this.#magnified);
  }
}
