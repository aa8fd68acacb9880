// Applies the server's frames to the state.
import { getServedModelStatus, INACTIVE_STATUS } from "../selectors.js";
import { getState, NEW_MODEL_OPTION, updateState } from "../store.js";
import {
  acknowledgeEdit,
  discardPendingEdits,
  dismissOutdatedEditNotice,
  openConnection,
  sendCommand,
} from "./commands.js";
import { dismissError, reduceNotices, showError } from "./messages.js";
import { reconcilePreferences, selectModel, updatePreferences } from "./models.js";
import { refreshScene } from "./scene.js";

export const INPUT_HISTORY_MS = 6000;

const INPUT_IDLE_MS = 2500;

let idleTimer;

export function connectToServer() {
  openConnection({
    getWatchedModel: () => getState().selectedModel,
    onFrame: handleFrame,
    onDisconnect: handleDisconnect,
  });
}

function handleFrame(frame) {
  const previousFrame = getState().connectionError ? null : getState().frame;
  const previousModel = previousFrame && getServedModelStatus(getState());
  // After a reconnection, the server may have another show.
  if (!previousFrame) selectModel(getState().selectedModel, frame);
  const model = getServedModelStatus({ ...getState(), frame });
  const isComparable = Boolean(model && previousModel);
  const isModelChanged = isComparable && hasNewTreeOrStep(previousModel, model);
  updateState({
    frame,
    connectionError: null,
    serverNotices: reduceNotices(getState().serverNotices, previousFrame, frame, isModelChanged),
    ...(isComparable && trackInput(previousModel, model)),
    ...(model && !model.is_recording && getState().activeTake?.isConfirmed && { activeTake: null }),
  });
  if (!previousFrame && !frame.model_names.includes(getState().selectedModel)) {
    if (getState().preferences.isDraft && frame.can_teach) sendCommand("create");
  }
  // The first take may create the show directory, which is part of the preferences' key.
  if (previousFrame && previousFrame.show_directory !== frame.show_directory) updatePreferences({});
  if (isModelChanged) dismissError();
  reconcilePreferences(previousModel);
  frame.replies.forEach(handleReply);
  selectExistingModel();
  dismissOutdatedEditNotice();
  refreshScene();
}

/** Returns whether a tree, a take or an edit has begun. A short take falls between two frames. */
function hasNewTreeOrStep(previousModel, model) {
  if (model.revision !== previousModel.revision) return true;
  const isHistoryChanged = model.undo_description !== previousModel.undo_description;
  return !previousModel.is_recording && (model.is_recording || isHistoryChanged);
}

/** Returns the state changes for the inputs and events between two statuses of a model. */
function trackInput(previousModel, model) {
  if (model.input_count === previousModel.input_count) return {};
  clearTimeout(idleTimer);
  idleTimer = setTimeout(() => updateState({ isInputActive: false }), INPUT_IDLE_MS);
  const time = performance.now();
  const eventCount = Math.max(0, model.event_count - previousModel.event_count);
  const entry = { time, point: model.point, events: model.recent_results.slice(0, eventCount) };
  const history = getState().inputHistory.filter((other) => time - other.time < INPUT_HISTORY_MS);
  return { isInputActive: true, inputHistory: [...history, entry] };
}

function handleReply(reply) {
  const { selectedModel, activeTake, editNotice, frame } = getState();
  const { model: modelName, command, error } = reply;
  // The notice of a deleted model may be gone, because an earlier frame can list the model again.
  const isRestored = !error && command === "undo" && modelName !== selectedModel;
  if (isRestored && frame.model_names.includes(modelName)) {
    selectModel(modelName);
    updateState({ editNotice: null });
    return;
  }
  const isSelected = modelName === selectedModel;
  if (isSelected && (command === "delete" || (command === "create" && error))) {
    updatePreferences({ isDraft: false });
  }
  if (isSelected && command === "create" && error) selectModel(NEW_MODEL_OPTION);
  if (isSelected && activeTake && command.startsWith("record")) {
    const isConfirmed = Boolean(frame.model?.is_recording);
    updateState({ activeTake: error && !isConfirmed ? null : { ...activeTake, isConfirmed } });
  }
  acknowledgeEdit(reply);
  if (error && (isSelected || modelName === null || modelName === editNotice?.modelName)) {
    showError(error);
  } else if (isSelected && command !== "stop") dismissError();
}

/** Leaves a model that was deleted, or that the URL of an earlier show names. */
function selectExistingModel() {
  const { selectedModel, preferences, frame } = getState();
  const isValid = [...frame.model_names, NEW_MODEL_OPTION].includes(selectedModel);
  const firstModel = frame.model_names[0] ?? null;
  if (!isValid && !preferences.isDraft && firstModel !== selectedModel) selectModel(firstModel);
}

/** The server stops this page's takes when the connection closes. */
function handleDisconnect(connectionError) {
  const { frame } = getState();
  const model = frame?.model && { ...frame.model, ...INACTIVE_STATUS };
  discardPendingEdits();
  updateState({
    connectionError,
    frame: frame && { ...frame, model, running_takes: [] },
    activeTake: null,
    isInputActive: false,
    errorMessage: null,
    editNotice: null,
  });
}
