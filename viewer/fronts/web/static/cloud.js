// Draws a cloud while it is being turned, as points.py does. After the drag, the viewer's own
// picture shows again.

import { html } from "./elements.js";
import { fetchMedia } from "./messages.js";
import { place } from "./placing.js";

/** @import { Axes, Offer } from "./messages.js" */
/** @typedef {{axes: Axes, start: number[]}} Drag */
/** @typedef {{palette: Uint32Array, places: Float32Array, classes: Uint16Array}} Dots */

const DEGREES_PER_PIXEL = 0.5;
const FARTHEST_OPACITY = 0.45;

export class Cloud {
  element = html("canvas", { className: "cloud", hidden: true });
  #magnified;
  /** @type {Offer | undefined} */
  #offer;
  /** @type {Dots | undefined} perhaps of an earlier step, while the newest is on its way */
  #dots;
  #loadedId = "";
  #isLoading = false;
  #isHeld = false;
  #request = 0;
  #depths = new Float32Array(0);
  /** @type {ImageData | undefined} */
  #image;

  /**
   * @param {string} _title
   * @param {number} magnified
   */
  constructor(_title, magnified) {
    this.#magnified = magnified;
  }

  /** @param {Offer} offer */
  offer(offer) {
    this.#offer = offer;
    if (!this.#isHeld) this.stop();
  }

  stop() {
    cancelAnimationFrame(this.#request);
    this.element.hidden = true;
  }

  async load() {
    const id = this.#offer?.id;
    if (!id || id === this.#loadedId || this.#isLoading) return;
    [this.#isLoading, this.#loadedId] = [true, id];
    // Without the dots, the viewer follows the drag.
    this.#dots = await fetchMedia(id, "dots").then(unpacked, () => undefined);
    this.#isLoading = false;
  }

  /**
   * @param {Drag} drag
   * @param {number[]} end
   */
  turn({ axes: { area, x, y }, start }, end) {
    const [offer, dots] = [this.#offer, this.#dots];
    if (!offer || !dots || String(area) !== String(offer.area)) return false;
    const angles = [offer.numbers.yaw + x.low, offer.numbers.pitch + y.low].map(
      (angle, n) => ((angle + (end[n] - start[n]) * DEGREES_PER_PIXEL) * Math.PI) / 180,
    );
    this.#isHeld = true;
    cancelAnimationFrame(this.#request);
    this.#request = requestAnimationFrame(() => this.#draw(offer, dots, angles));
    return true;
  }

  /** @param {boolean} isSent */
  release(isSent) {
    this.#isHeld = false;
    if (!isSent) this.stop();
  }

  /**
   * @param {Offer} offer
   * @param {Dots} dots
   * @param {number[]} angles
   */
  #draw({ area, numbers }, { palette, places, classes }, [yaw, pitch]) {
    const scale = devicePixelRatio * this.#magnified;
    const [width, height] = area.slice(2).map((side) => Math.max(1, Math.round(side * scale)));
    if (this.#image?.width !== width || this.#image.height !== height) {
      Object.assign(this.element, { width, height });
      this.#image = new ImageData(width, height);
      this.#depths = new Float32Array(width * height);
    }
    const words = new Uint32Array(this.#image.data.buffer).fill(0);
    const depths = this.#depths.fill(-Infinity);
    const [side, radius] = [Math.max(1, Math.round(numbers.dot * scale)), numbers.radius * scale];
    const [sy, cy, sp, cp] = [Math.sin(yaw), Math.cos(yaw), Math.sin(pitch), Math.cos(pitch)];
    const offsets = disc(side, width);
    for (let n = 0; n < classes.length; n++) {
      const [x, y, z] = [places[3 * n], places[3 * n + 1], places[3 * n + 2]];
      const away = x * sy + y * cy;
      const left = Math.round((width - side) / 2 + radius * (x * cy - y * sy));
      const top = Math.round((height - side) / 2 - radius * (away * sp + z * cp));
      if (left < 0 || top < 0 || left + side > width || top + side > height) continue;
      const near = z * sp - away * cp;
      const opacity = 255 * (FARTHEST_OPACITY + ((1 - FARTHEST_OPACITY) * (near + 1)) / 2);
      const word = (palette[classes[n]] & 0xffffff) | (opacity << 24);
      for (let k = 0; k < offsets.length; k++) {
        const at = top * width + left + offsets[k];
        if (near > depths[at]) {
          depths[at] = near;
          words[at] = word;
        }
      }
    }
    this.element.getContext("2d")?.putImageData(this.#image, 0, 0);
    place(this.element, area, this.#magnified);
    this.element.hidden = false;
  }
}

/**
 * Returns the offsets of a dot's pixels from its top left corner.
 * @param {number} side
 * @param {number} width of the picture
 */
function disc(side, width) {
  const offsets = [];
  for (let n = 0; n < side * side; n++) {
    const [row, column] = [Math.floor(n / side), n % side];
    const distance = Math.hypot(row + 0.5 - side / 2, column + 0.5 - side / 2);
    if (distance <= side / 2) offsets.push(row * width + column);
  }
  return Int32Array.from(offsets);
}

/** @param {ArrayBuffer} content */
function unpacked(content) {
  const [count, colours] = new Uint32Array(content, 0, 2);
  const start = 8 + 4 * colours;
  return {
    palette: new Uint32Array(content, 8, colours),
    places: new Float32Array(content, start, 3 * count),
    classes: new Uint16Array(content, start + 12 * count, count),
  };
}
