// Keeps a click from landing on something other than what it was aimed at.

/** A mouse that has rested for this long is not about to click. */
const AIMING = 3000;

let mouseMovedAt = -AIMING;

/** @param {AbortSignal} signal */
export function watchPointer(signal) {
  /** @param {PointerEvent} event */
  const onMove = ({ pointerType }) => {
    // A finger leaves `:hover` on whatever it last touched.
    mouseMovedAt = pointerType === "mouse" ? performance.now() : -AIMING;
  };
  // By the second click of a double click, the first may have put another row or a dialog under the pointer.
  /** @param {MouseEvent} event */
  const onClick = (event) => {
    const button = event.target instanceof Element && event.target.closest("button");
    if (!button || event.detail < 2 || button.matches("[aria-pressed], [data-repeats]")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  document.addEventListener("pointermove", onMove, { signal });
  document.addEventListener("pointerdown", onMove, { signal });
  document.addEventListener("click", onClick, { signal, capture: true });
}

/** Whether a mouse is moving over rows that have buttons, which must then not slide away. @param {Element} area */
export function isAimedAt(area) {
  return performance.now() - mouseMovedAt < AIMING && area.querySelector("tbody:hover button") !== null;
}
