// The XY pad, which sends its position to the model at a constant rate, as a sensor does.
import { getModelKind, getModelStatus } from "../selectors.js";
import { getState, updateState } from "../store.js";
import { sendCommand } from "./commands.js";
import { PAD_HOLD_ID, releaseRecord } from "./recording.js";

const FRAME_INTERVAL_MS = 20;
const UNIT_SQUARE = [0, 0, 1, 1];
// A gesture is reported once the movement has ended, so the last position is repeated this long.
const GESTURE_TAIL_MS = 700;

let frameTimer;
let tailTimer;

const getPadBounds = ({ scene }) => scene?.bounds ?? UNIT_SQUARE;

/** Returns the position on the pad, in fractions of its sides, of the input `point`. */
export function getPadPosition(state, point) {
  const [left, bottom, right, top] = getPadBounds(state);
  if (point.length !== 2 || point.includes(null)) return null;
  return [(point[0] - left) / (right - left), (point[1] - bottom) / (top - bottom)];
}

export function startStroke(padPosition) {
  const { activeTake } = getState();
  updateState({ padPosition, activeTake: activeTake && { ...activeTake, hasPadInput: true } });
  stopFrames();
  sendFrame();
  frameTimer = setInterval(sendFrame, FRAME_INTERVAL_MS);
}

export function moveStroke(padPosition) {
  if (getState().padPosition) updateState({ padPosition });
}

export function endStroke() {
  if (getState().padPosition) sendFrame();
  releaseRecord(PAD_HOLD_ID);
  updateState({ padPosition: null });
  if (getModelKind(getState()) === "gesture") tailTimer = setTimeout(stopFrames, GESTURE_TAIL_MS);
  else stopFrames();
}

function stopFrames() {
  clearInterval(frameTimer);
  clearTimeout(tailTimer);
}

function sendFrame() {
  const state = getState();
  // Without a tree or a take, the server rejects input.
  if (!getModelStatus(state).revision && !getModelStatus(state).is_recording && !state.activeTake) {
    return;
  }
  if (state.padPosition) {
    const [left, bottom, right, top] = getPadBounds(state);
    const [x, y] = state.padPosition;
    const lastPadPoint = [left + x * (right - left), bottom + y * (top - bottom)];
    if (String(lastPadPoint) !== String(state.lastPadPoint)) updateState({ lastPadPoint });
  } else if (state.activeTake || !state.lastPadPoint) return; // a take contains only strokes
  sendCommand("in", ...getState().lastPadPoint);
}
