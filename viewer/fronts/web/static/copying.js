// A button that copies the cell of a table that has the pointer, or was tapped.

import { html } from "./elements.js";
import { place } from "./placing.js";

const WIDTH = 22;

/**
 * @param {HTMLElement} scroller holds the table. The button is put after it.
 * @param {(cell: HTMLTableCellElement) => string} textOf gives "" if there is nothing to copy
 */
export function offerCopying(scroller, textOf) {
  const title = "Copy this cell";
  const button = html("button", { className: "copy", title, ariaLabel: title, tabIndex: -1 });
  const sheet = /** @type {HTMLElement} */ (scroller.parentElement);
  /** @type {HTMLTableCellElement | null} */
  let pointedAt = null;
  const hide = () => ([button.hidden, pointedAt] = [true, null]);
  hide();
  scroller.after(button);
  scroller.addEventListener("scroll", hide);
  sheet.onpointerleave = ({ pointerType }) => pointerType === "mouse" && hide();
  scroller.onpointermove = scroller.onpointerup = ({ target, buttons }) => {
    /** @type {HTMLTableCellElement | null} */
    const cell = /** @type {Element} */ (target).closest("td:not(.markdown td)");
    if (cell === pointedAt && !buttons) return;
    hide();
    const text = cell && !buttons ? textOf(cell) : ""; // A drag selects text.
    if (!cell || !text) return;
    const [own, room, origin] = [cell, scroller, sheet].map((part) => part.getBoundingClientRect());
    // Numbers end at the right, where the button would cover them.
    const left = cell.matches(".number") ? own.left - WIDTH / 2 : own.right - WIDTH;
    const x = Math.max(room.left, Math.min(left, room.left + scroller.clientWidth - WIDTH));
    place(button, [x - origin.left, Math.max(own.top, room.top) - origin.top]);
    [pointedAt, button.hidden] = [cell, false];
    button.classList.remove("done");
    button.onclick = () => button.classList.toggle("done", copy(text));
  };
}

/**
 * Copies with `execCommand`, since a page that a proxy serves without TLS has no clipboard API.
 * @param {string} text
 * @returns {boolean} whether the browser has allowed it
 */
function copy(text) {
  const fill = (/** @type {ClipboardEvent} */ event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const isDone = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return isDone;
}
