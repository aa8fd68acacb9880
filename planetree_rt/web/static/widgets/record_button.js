// A button that records while it is held by mouse, touch or key.
import { PAD_HOLD_ID, pressRecord, releaseRecord, toggleTake } from "../actions/recording.js";
import { createElement, setText } from "../dom.js";
import { getState } from "../store.js";

// A touch records only after resting this long, because it may be the start of a scroll.
const TOUCH_DELAY_MS = 250;
const TOUCH_SLOP_PX = 8;

/** `label` is null for a regression take. */
export function createRecordButton(label) {
  const button = createElement(
    "button",
    { class: "record", "aria-label": `Record ${label ?? "values"}` },
    createElement("span"),
    createElement("kbd"),
  );
  addTouchHandlers(button, label);
  button.addEventListener("pointerdown", (event) => {
    if (event.pointerType !== "touch" && event.button === 0) pressRecord(label, event.pointerId);
  });
  button.oncontextmenu = (event) => event.preventDefault();
  button.onkeydown = (event) => {
    if (event.key !== " " && event.key !== "Enter") return;
    event.preventDefault();
    if (!event.repeat) pressRecord(label, event.code);
  };
  button.onkeyup = (event) => event.preventDefault(); // some browsers click when Space is released
  // A screen reader clicks without holding, so its click toggles the take.
  button.onclick = (event) => {
    if (event.detail === 0) toggleTake(label);
  };
  return button;
}

export function renderRecordButton(button, isRecording, digit) {
  button.setAttribute("aria-pressed", isRecording);
  setText(button.firstChild, isRecording ? "● Recording" : "Record ");
  setText(button.lastChild, isRecording ? "" : String(digit));
}

function addTouchHandlers(button, label) {
  let pendingTouch = null;
  let timer;
  const cancelTouch = () => {
    clearTimeout(timer);
    pendingTouch = null;
  };
  const confirmTouch = () => {
    const { pointerId } = pendingTouch;
    cancelTouch();
    pressRecord(label, pointerId);
  };
  button.addEventListener("pointerdown", (event) => {
    if (event.pointerType !== "touch") return;
    cancelTouch();
    pendingTouch = event;
    if (!getState().isHandsFree) timer = setTimeout(confirmTouch, TOUCH_DELAY_MS);
  });
  button.onpointermove = ({ pointerId, screenX, screenY }) => {
    if (pendingTouch?.pointerId !== pointerId) return;
    const distance = Math.hypot(screenX - pendingTouch.screenX, screenY - pendingTouch.screenY);
    if (distance > TOUCH_SLOP_PX) cancelTouch();
  };
  button.onpointercancel = cancelTouch;
  // A tap toggles a hands-free take, or records the next stroke on the pad.
  button.onpointerup = () => {
    const { isHandsFree, preferences } = getState();
    if (pendingTouch && (isHandsFree || preferences.usesPad)) confirmTouch();
    else cancelTouch();
  };
  // Once a touch records, a drifting finger must not scroll, which would end the take.
  const preventScroll = (event) => {
    if (typeof getState().activeTake?.holdId === "number" && event.cancelable) {
      event.preventDefault();
    }
  };
  button.addEventListener("touchmove", preventScroll, { passive: false });
}

addEventListener("keyup", (event) => releaseRecord(event.code));
addEventListener("pointerup", (event) => releaseRecord(event.pointerId));
addEventListener("pointercancel", (event) => releaseRecord(event.pointerId));
// A key that is released in another window sends no keyup event to this one.
addEventListener("blur", () => {
  const holdId = getState().activeTake?.holdId;
  if (holdId !== PAD_HOLD_ID) releaseRecord(holdId);
});
