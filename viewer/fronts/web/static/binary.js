// The viewer's binary messages; see protocol.py.

const MORE_FOLLOWS = 1;
const LAST_PART = 2;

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
 * Undoes `by_significance` in pixels.py.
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
