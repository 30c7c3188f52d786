// The players of video and sound.

import { html, setText } from "./elements.js";
import { fetchMedia, mediaAddress } from "./messages.js";
import { place } from "./placing.js";

/** @import { Offer } from "./messages.js" */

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

/** What both players share: the buttons, the slider, and the clip that is loaded. */
class Controls {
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
   * A clip that is playing or paused stays when the job sends a newer one, and says which step it
   * is of. It gives way to one that the user has chosen.
   * @param {Offer} offer
   * @param {number} magnified
   * @param {boolean} isChosen
   */
  offer(offer, magnified, isChosen) {
    const isNew = offer.id !== this.offered?.id;
    const isIdle = !this.isPlaying && !this.#loading && !this.#slider.valueAsNumber;
    this.offered = offer;
    place(this.element, offer.bar, magnified);
    if (isNew && isIdle) this.stop();
    else if (isNew && isChosen) this.#follow();
    else if (isNew) this.report(this.#slider.valueAsNumber);
    this.#offerSave();
  }

  /** Goes on from the same position in the clip that is offered. */
  async #follow() {
    const [wasPlaying, position] = [this.isPlaying, this.#slider.valueAsNumber];
    this.stop();
    this.report(position);
    if (wasPlaying) await this.play();
    else if ((await this.#load()) && !this.isPlaying) this.#seek();
  }

  #offerSave() {
    const offer = this.loaded ?? this.offered;
    if (!offer) return;
    const name = [this.#title, this.offered?.label, offer.step].filter(Boolean).join(" ");
    this.#save.href = mediaAddress(offer.id, this.#clip.suffix);
    this.#save.download = `${name}.${this.#clip.suffix}`;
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
    this.loaded = this.#loading = undefined;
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
    this.#offerSave();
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
    if (this.#loading) return this.#loading;
    // A clip that comes after the player was stopped is no longer wanted.
    /** @type {Promise<boolean>} */
    const loading = fetchMedia(offer.id, this.#clip.part)
      .then((content) => {
        if (this.#loading !== loading) return false;
        this.#clip.open((this.loaded = offer), content);
        this.#loading = undefined;
        return true;
      })
      .catch((error) => (this.#loading === loading && this.#fail(error), false));
    return (this.#loading = loading);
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

/** Plays a sound, and moves a line over its waveform. Positions are in milliseconds. */
export class AudioPlayer {
  #audio = html("audio");
  #line = html("div", { className: "playhead", hidden: true });
  element;
  #controls;
  #magnified;
  #request = 0;
  #seconds = 0;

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

  /**
   * @param {Offer} offer
   * @param {boolean} isChosen
   */
  offer(offer, isChosen) {
    this.#controls.offer(offer, this.#magnified, isChosen);
    if (!this.#line.hidden) this.#moveLine(this.#seconds); // The axis may have moved.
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
    this.#seconds = seconds;
    const { offered, loaded } = this.#controls;
    if (!offered) return;
    const [left, top, width, height] = offered.area;
    const share = (seconds - offered.numbers.from) / (offered.numbers.to - offered.numbers.from);
    this.#line.hidden = offered.id !== loaded?.id || !(share >= 0 && share <= 1);
    place(this.#line, [left + share * width, top, 1.5, height], this.#magnified);
  }
}

/** Plays a video over its strip of frames. It loops, and takes a newer clip after a round. */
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

  /**
   * @param {Offer} offer
   * @param {boolean} isChosen
   */
  offer(offer, isChosen) {
    place(this.#screen, offer.area, this.#magnified);
    this.#controls.offer(offer, this.#magnified, isChosen);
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
