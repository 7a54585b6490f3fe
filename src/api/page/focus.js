// A control that is replaced hands its focus on, so that the keyboard keeps its place.

/**
 * Within the nearest `data-group` that is left, focus goes to the `data-heir`.
 * @param {() => void} draw
 */
export function keepingFocus(draw) {
  const focused = document.activeElement;
  const group = focused?.closest("[data-group]");
  draw();
  if (focused?.isConnected || !group?.isConnected) return;
  const heir = group.querySelector("[data-heir]");
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}
