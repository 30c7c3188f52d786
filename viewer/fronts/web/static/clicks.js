// A click is lost if its button is replaced or moved between the press and the release.

/** @type {Map<object, () => void>} */
const waiting = new Map();
let isPressed = false;

/**
 * Updates at once, or else after the click that is under way. Only an owner's last update is kept.
 * @param {object} owner
 * @param {() => void} update
 */
export function betweenClicks(owner, update) {
  waiting.delete(owner);
  if (isPressed) waiting.set(owner, update);
  else update();
}

function release() {
  // The click itself comes after the release.
  setTimeout(() => {
    const updates = isPressed ? [] : [...waiting];
    for (const [owner, update] of updates) betweenClicks(owner, update);
  });
  isPressed = false;
}

addEventListener("pointerdown", () => (isPressed = true), true);
addEventListener("keydown", ({ key }) => (isPressed ||= key === " "), true);
addEventListener("keyup", ({ key }) => key === " " && release(), true);
// A menu of the browser's own swallows the release.
addEventListener("pointermove", ({ buttons }) => isPressed && !buttons && release(), true);
for (const type of ["pointerup", "pointercancel", "change"]) addEventListener(type, release, true);
addEventListener("blur", release);
