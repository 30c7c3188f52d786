// What the viewer sends about panels: the type of each message, and how it is unpacked.
//
// A live tab gets many messages a second, so the records that each of them repeats travel as
// arrays. `named` turns those into objects as they arrive, and no other script depends on their
// order. Only a box and a panel's key stay arrays. What the page sends is in protocol.py.

/** @typedef {[name: string, kind: string]} PanelKey */
/** @typedef {[left: number, top: number, width: number, height: number]} Box */
/** @typedef {{low: number, high: number, log: boolean}} Span */

/**
 * A part of a panel that the pointer can zoom, scroll or turn; Axes in drawing/axes.py.
 * @typedef {object} Axes
 * @property {Box} area in the panel's logical pixels
 * @property {Span} x
 * @property {Span} y
 * @property {boolean} scrolls whether it is a list of rows, which is moved but not zoomed
 * @property {boolean} turns whether it is a cloud; `x.low` and `y.low` are then the camera's angles
 * @property {() => unknown} toJSON gives the viewer's own form, in which a drag sends it back
 */

/**
 * A video, sound or cloud that the page plays or turns by itself; Player in scene.py.
 * @typedef {object} Offer
 * @property {"video" | "audio" | "points"} kind
 * @property {string} id
 * @property {[run: string, worker: string]} owner
 * @property {string} label of its run or worker, which is empty if it is alone
 * @property {string} step
 * @property {Box} area
 * @property {Box} bar where there is room for its controls
 * @property {Record<string, number>} numbers
 */

/**
 * A panel's picture, as the pixels that changed; see Tiles.draw in tiles.py.
 * @typedef {object} Tile
 * @property {"tile"} type
 * @property {PanelKey} panel
 * @property {number} width
 * @property {number} height
 * @property {number} scale the screen's pixels in a logical one
 * @property {number} [fill] the colour that a first picture starts from
 * @property {number} [runs] how many stretches of pixels the body has; absent if it has every pixel
 * @property {Uint8Array} body
 * @property {number} stamp names this picture, so that the viewer can say at its end if it is final
 * @property {number} edition stands for the user's choices that it was drawn with
 * @property {boolean} zoomed
 * @property {string | null} glob that matches its scalar and the others like it
 * @property {Axes[]} axes
 * @property {Offer[]} players
 * @property {Box | null} sheet where the picture leaves room for rows
 * @property {Box | null} title where to write the title, if the viewer lacks a font for it
 * @property {string} summary its alerts and notes, for screen readers
 */

/**
 * @typedef {object} LineLook
 * @property {string} label
 * @property {string} brief the shortest label that tells it from the others
 * @property {string} colour
 * @property {string[]} runs the ids of the runs in it
 * @property {number} members how many runs or workers it is the mean of
 * @property {string} noun "run" or "worker"
 * @property {boolean} isThinned
 */

/**
 * How to make one line's points from those that the page has.
 * @typedef {object} LineChange
 * @property {number | null} place of this line in the earlier message
 * @property {number} drop how many of its first points go
 * @property {number} keep how many of the next stay
 * @property {number} count how many are added from the body
 */

/**
 * The points of a panel's lines; see LineValues in updates.py.
 * @typedef {object} ValuesNews
 * @property {"values"} type
 * @property {PanelKey} panel
 * @property {number} edition as in the picture that they go with
 * @property {string[]} columns "step" and "second", and then those of floats
 * @property {string} x what is on that axis
 * @property {string} origin the step that x is counted from
 * @property {LineChange[]} changes
 * @property {LineLook[]} [looks] absent if they are as before
 * @property {Uint8Array} body
 */

/** @typedef {string | [tag: keyof HTMLElementTagNameMap, unknown[], value: string]} MarkdownPart */

/**
 * A cell that is more than a plain text or number; _PageCell in updates.py.
 * @typedef {object} RichCell
 * @property {string} text
 * @property {number | string} [order] the number that it is sorted by, as text if JSON lacks it
 * @property {string} [badge] the colour on which its text is shown
 * @property {string} [brief] a badge's shortest text
 * @property {string} [colour]
 * @property {number} [time] follows the text, in the reader's zone
 * @property {[id: string, number: number]} [image]
 * @property {unknown[]} [tree] the text as Markdown
 */
/** @typedef {RichCell | string | number | null} Cell */

/**
 * The rows of a table or a text; see SheetRows in updates.py.
 * @typedef {object} SheetNews
 * @property {"sheet"} type
 * @property {PanelKey} panel
 * @property {string[]} columns
 * @property {number} keep how many of the earlier rows stay
 * @property {Cell[][]} rows those that follow them
 */

/**
 * What is under the pointer. For lines, the page makes it itself, in reading.js.
 * @typedef {object} Reading
 * @property {string} title
 * @property {{label: string | null, colour: string | null, text: string, aside?: string}[]} entries
 * @property {{x: number, y: number, colour: string}[]} marks
 * @property {string[]} [notes] what it leaves out
 * @property {number} [cursor] where the upright line stands
 */

/**
 * What the user has chosen of an image's masks and boxes; Overlays in scene.py.
 * @typedef {object} Chosen
 * @property {string[]} hidden_layers
 * @property {string[]} hidden_classes
 * @property {number} opacity
 * @property {number} threshold
 */

/**
 * What there is to choose of them; see `form` in overlays.py.
 * @typedef {object} Offered
 * @property {string[]} layers
 * @property {[name: string, colour: string][]} classes
 * @property {boolean} masks
 * @property {[lowest: number, highest: number] | null} scores
 * @property {Chosen} chosen
 */

/**
 * How the user has searched and sorted a table or a text; RowChoice in scene.py.
 * @typedef {{search?: string, column?: string | null, repeat?: number, descends?: boolean}} RowChoice
 */

/** @typedef {"combine" | "linked" | "paused" | "system"} Switch */

/**
 * The parts of View in view.py that the page's buttons show. Defaults are absent.
 * @typedef {Partial<Record<Switch, boolean>> & {
 *   style?: {x?: string, yscale?: string, outliers?: string},
 *   pinned?: PanelKey[],
 *   profile?: {is_open?: boolean},
 * }} View
 */

/** @type {(wire: [number, number, boolean]) => Span} */
const spanOf = ([low, high, log]) => ({ low, high, log });

/** @type {(wire: any[]) => Axes} */
function axesOf(wire) {
  const [area, x, y, , scrolls, , turns] = wire;
  return { area, x: spanOf(x), y: spanOf(y), scrolls, turns, toJSON: () => wire };
}

/** @type {(wire: any[]) => LineLook} */
function lookOf([label, colour, runs, members, noun, isThinned, brief]) {
  return { label, colour, runs, members, noun, isThinned, brief };
}

/** @type {(wire: any[]) => LineChange} */
const changeOf = ([place, drop, keep, count]) => ({ place, drop, keep, count });

/** @type {(wire: any[]) => Reading["entries"][number]} */
const entryOf = ([label, colour, text]) => ({ label, colour, text });

/** @type {(wire: any[]) => Reading["marks"][number]} */
const markOf = ([x, y, colour]) => ({ x, y, colour });

/**
 * Gives names to the parts of a message that travel as arrays. It changes the message in place.
 * @param {any} message
 */
export function named(message) {
  if (message.type === "tile") {
    message.axes = message.axes.map(axesOf);
  } else if (message.type === "values") {
    message.changes = message.changes.map(changeOf);
    message.looks &&= message.looks.map(lookOf);
  } else if (message.type === "reading" && message.panel) {
    message.entries = message.entries.map(entryOf);
    message.marks = message.marks.map(markOf);
  }
  return message;
}

const MORE_FOLLOWS = 1;
const LAST_PART = 2;

/** Joins and inflates binary messages, as `pack` in protocol.py and send_window.py make them. */
export class Unpacker {
  /** @type {Uint8Array<ArrayBuffer>[]} */
  #parts = [];

  /**
   * @param {ArrayBuffer} buffer
   * @returns {Promise<object | null>} the header with its `body`, or null while parts are to come
   */
  async unpack(buffer) {
    const [mark, part] = [new Uint8Array(buffer)[0], new Uint8Array(buffer, 1)];
    if (mark === MORE_FOLLOWS || mark === LAST_PART) this.#parts.push(part);
    if (mark === MORE_FOLLOWS) return null;
    const deflated = new Response(mark === LAST_PART ? joined(this.#parts.splice(0)) : part).body;
    const inflated = deflated?.pipeThrough(new DecompressionStream("deflate-raw"));
    const whole = await new Response(inflated).arrayBuffer();
    const length = new DataView(whole).getUint32(0, true);
    const header = JSON.parse(new TextDecoder().decode(new Uint8Array(whole, 4, length)));
    return { ...header, body: new Uint8Array(whole, 4 + length) };
  }
}

/** @param {Uint8Array[]} parts */
function joined(parts) {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  parts.reduce((offset, part) => (whole.set(part, offset), offset + part.length), 0);
  return whole;
}

/**
 * Undoes `by_significance` in updates.py.
 * @param {Uint8Array} bytes
 * @param {number} size of one number
 */
export function regrouped(bytes, size) {
  const [numbers, count] = [new Uint8Array(bytes.length), bytes.length / size];
  for (let byte = 0; byte < size; byte++) {
    for (let n = 0; n < count; n++) numbers[n * size + byte] = bytes[byte * count + n];
  }
  return numbers.buffer;
}

/**
 * Returns the address of a video, sound, cloud or image. Like a script's, it holds the token.
 * @param {string} id
 * @param {string | number} part
 */
export const mediaAddress = (id, part) => new URL(`media/${id}/${part}`, import.meta.url).href;

/**
 * @param {string} id
 * @param {string} part
 */
export async function fetchMedia(id, part) {
  const response = await fetch(mediaAddress(id, part)).catch(() => {
    throw new Error("The viewer cannot be reached.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.arrayBuffer();
}
