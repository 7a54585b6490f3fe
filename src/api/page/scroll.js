// Back and Forward return to where the reader was. The browser would try before the view is there.

/** For a view's answers to arrive. */
const PATIENCE_MS = 5000;

/** @type {Map<number, number>} By the mark on each step of the browser's history. */
const positions = new Map();
let step = mark();
/** @type {{top: number, until: number} | null} */
let wanted = null;

history.scrollRestoration = "manual";
addEventListener("scroll", notePosition);
// The last scroll before a click may not have been announced yet.
addEventListener("click", notePosition, true);
for (const name of ["wheel", "touchmove", "keydown", "pointerdown"]) {
  addEventListener(name, () => (wanted = null), { passive: true });
}

/** @returns {number} */
function mark() {
  if (typeof history.state !== "number") history.replaceState(Math.random(), "");
  return history.state;
}

function notePosition() {
  if (history.state === step && !wanted) positions.set(step, scrollY);
}

/** Call it when the address has changed. Returns whether the reader has been here before. */
export function arrive() {
  step = mark();
  const top = positions.get(step);
  wanted = top ? { top, until: performance.now() + PATIENCE_MS } : null;
  if (!wanted) scrollTo(0, 0);
  return wanted !== null;
}

/**
 * Call it after each drawing.
 * @param {boolean} isComplete Whether nothing more is awaited that could move the content.
 */
export function restorePosition(isComplete) {
  if (!wanted) return;
  scrollTo(0, wanted.top);
  if (isComplete || performance.now() > wanted.until) wanted = null;
}
