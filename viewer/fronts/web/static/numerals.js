// Numbers that a user types.

// A comma counts as a separator of thousands only where it cannot be anything else.
const THOUSANDS = /^[+-]?[1-9]\d{0,2}((,\d{3}){2,}(\.\d*)?|,\d{3}\.\d*)$/;
const EITHER = /^[+-]?[1-9]\d{0,2},\d{3}$/;
const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

/**
 * Throws where the text is no number, or could be two.
 * @param {string} typed
 * @param {boolean} isWhole whether only a whole number makes sense
 * @returns {number | null} null for an empty text
 */
export function numberFrom(typed, isWhole = false) {
  const text = typed.replaceAll("−", "-").replace(/[\s_]/g, "");
  if (!text) return null;
  const [whole, decimal] = [text.replaceAll(",", ""), text.replace(",", ".")];
  if (EITHER.test(text) && !isWhole) {
    throw new RangeError(`“${typed}” could be ${whole} or ${Number(decimal)}. Write one of those.`);
  }
  const plain = THOUSANDS.test(text) || EITHER.test(text) ? whole : decimal;
  if (!DECIMAL.test(plain) || !Number.isFinite(Number(plain))) {
    throw new RangeError(`“${typed}” is not a number. Write it like 1500, 0.25 or 1e-4.`);
  }
  return Number(plain);
}

/**
 * Reads a whole number. It stays text, since a step may have more digits than a number holds.
 * @param {string} typed
 * @returns {string | null} null for an empty text
 */
export function wholeFrom(typed) {
  const number = numberFrom(typed, true);
  if (number === null) return null;
  if (!Number.isInteger(number) || Math.abs(number) > 2 ** 64) {
    throw new RangeError(`“${typed}” is not a step. Write a whole number, like 1500.`);
  }
  return /^-?\d+$/.test(typed.trim()) ? `${BigInt(typed)}` : `${BigInt(number)}`;
}
