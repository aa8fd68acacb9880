// Prevents typing, key repeat and double clicks from running commands.

const DOUBLE_CLICK_MS = 500;
const DOUBLE_CLICK_RADIUS_PX = 24;

let lastEditClick = null;
let isPointerInUse = false;

/** Returns whether a key event may trigger a shortcut. */
export const isShortcutEvent = (event) =>
  !(event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.isComposing) &&
  !event.target.closest("input, select, textarea, dialog");

/** Returns the digit of a key event in any keyboard layout, or NaN. */
export const getKeyDigit = (event) => Number(event.code.match(/^(?:Digit|Numpad)(\d)$/)?.[1]);

/**
 * Wraps the click handler of an edit. The second click of a double click is then ignored,
 * whichever control has moved under the pointer.
 */
export const guardDoubleClick = (handleClick) => (event) => {
  if (event.detail) lastEditClick = event;
  handleClick(event);
};

function suppressRepeatedClick(event) {
  if (!lastEditClick) return;
  const { timeStamp, clientX, clientY } = lastEditClick;
  const isNear =
    Math.hypot(event.clientX - clientX, event.clientY - clientY) < DOUBLE_CLICK_RADIUS_PX;
  if (isNear && (event.timeStamp - timeStamp < DOUBLE_CLICK_MS || event.detail > 1)) {
    event.preventDefault();
    event.stopPropagation();
  }
}

function handleKeyDown(event) {
  isPointerInUse = false;
  if (event.repeat && event.key === "Enter") event.preventDefault(); // would click repeatedly
  if (event.key === "Escape" && event.target.matches("input:not(dialog *)")) event.target.blur();
}

// A focused control disables the shortcuts, so one that was set by pointer releases the focus.
function handleChange({ target }) {
  if (isPointerInUse && target.matches("select, [type=checkbox], [type=radio], [type=range]")) {
    target.blur();
  }
}

addEventListener("click", suppressRepeatedClick, { capture: true });
addEventListener("pointerdown", suppressRepeatedClick, { capture: true });
addEventListener("pointerdown", () => (isPointerInUse = true), { capture: true });
addEventListener("keydown", handleKeyDown, { capture: true });
addEventListener("change", handleChange);
