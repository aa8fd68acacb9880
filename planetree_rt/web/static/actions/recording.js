// Takes that this page starts.
//
// `activeTake.holdId` is the key code or pointer id whose release stops the take, PAD_HOLD_ID if
// the end of a stroke on the pad stops it, or null if only another press does. `isConfirmed`
// is set once the server records it, so that a stop by another client can be detected.
import {
  getModelKind,
  getModelStatus,
  getSliderValues,
  isPadEnabled,
  isTeachable,
} from "../selectors.js";
import { getState, updateState } from "../store.js";
import { sendCommand, sendModelCommand } from "./commands.js";

export const PAD_HOLD_ID = "pad";

const MAX_CLICK_MS = 500;
const RECORD_COMMANDS = {
  classifier: "record",
  gesture: "record-gesture",
  regression: "record-values",
};

/** Starts a take of `label`, or of the slider values if `label` is null. */
function startTake(label, holdId) {
  const state = getState();
  const activeTake = { holdId, startTime: performance.now(), hasPadInput: !!state.padPosition };
  const targets = label === null ? getSliderValues(state) : state.targets;
  sendCommand(RECORD_COMMANDS[getModelKind(state)], ...(label === null ? targets : [label]));
  updateState({ activeTake, targets, isFollowingOutputs: false });
}

export function stopTake(modelName = getState().selectedModel) {
  sendModelCommand(modelName, "stop");
  if (modelName === getState().selectedModel) updateState({ activeTake: null });
}

export function toggleTake(label) {
  if (isRecordingLabel(label)) stopTake();
  else startTake(label, null);
}

/** Handles the press of the Record button or key of `label`. */
export function pressRecord(label, holdId) {
  const state = getState();
  if (!isTeachable(state)) return;
  const isLatched = [null, PAD_HOLD_ID].includes(state.activeTake?.holdId);
  if (state.isHandsFree || (isLatched && isRecordingLabel(label))) toggleTake(label);
  else startTake(label, holdId);
}

export function releaseRecord(holdId) {
  const state = getState();
  const take = state.activeTake;
  if (!take || holdId === null || take.holdId !== holdId) return;
  // One mouse cannot hold Record and draw, so a click records the next stroke.
  const isClick = performance.now() - take.startTime < MAX_CLICK_MS;
  const hasInput = take.hasPadInput || (state.isInputActive && !isLastInputFromPad(state));
  if (isPadEnabled(state) && isClick && !hasInput) {
    updateState({ activeTake: { ...take, holdId: PAD_HOLD_ID } });
  } else stopTake();
}

/** Sets the regression targets, also those of a take that this page is recording. */
export function setTargets(targets) {
  updateState({ targets, isFollowingOutputs: false });
  if (getState().activeTake) sendCommand(RECORD_COMMANDS.regression, ...targets);
}

export function trainModel() {
  sendCommand("train");
  updateState({ isFollowingOutputs: true });
}

function isRecordingLabel(label) {
  const model = getModelStatus(getState());
  return model.is_recording && model.recording_label === label;
}

const isLastInputFromPad = (state) =>
  getModelStatus(state).point.every(
    (value, axis) => value === Math.fround(state.lastPadPoint?.[axis]),
  );
