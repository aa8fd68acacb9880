// OSC commands, and the notice that follows an edit.
import { Connection } from "../connection.js";
import { getServedModelStatus } from "../selectors.js";
import { getState, updateState } from "../store.js";

const EDIT_NOTICE_DISPLAY_MS = 15_000;
const SETTING_INTERVAL_MS = 100; // each change is written to disk
const PENDING_SETTING_MS = 1000;

let connection;
let noticeTimer;
let pendingEdits = []; // { modelName, command, text }, oldest first
const settingTimers = new Map(); // by command

export function openConnection(listener) {
  connection = new Connection(listener);
}

export function watchModel(modelName) {
  connection.watchModel(modelName);
}

/** Sends the OSC message /planetree/<modelName>/<command>. */
export function sendModelCommand(modelName, command, ...values) {
  connection.sendCommand(modelName, command, values);
}

export function sendCommand(command, ...values) {
  sendModelCommand(getState().selectedModel, command, ...values);
}

/** Sends a command that `undo` reverses. `text` is displayed when the server acknowledges it. */
export function sendEdit(text, command, ...values) {
  pendingEdits.push({ modelName: getState().selectedModel, command, text });
  sendCommand(command, ...values);
}

/** Sends a setting, at most once per interval. Its control shows `value` in the meantime. */
export function changeSetting(command, value) {
  const { selectedModel, pendingSettings } = getState();
  updateState({ pendingSettings: { ...pendingSettings, [command]: value } });
  const timer = settingTimers.get(command) ?? { sendTime: -Infinity };
  settingTimers.set(command, timer);
  clearTimeout(timer.id);
  const clearPendingValue = () =>
    updateState({ pendingSettings: { ...getState().pendingSettings, [command]: undefined } });
  const sendValue = () => {
    sendModelCommand(selectedModel, command, value);
    timer.sendTime = performance.now();
    timer.id = setTimeout(clearPendingValue, PENDING_SETTING_MS);
  };
  timer.id = setTimeout(sendValue, timer.sendTime + SETTING_INTERVAL_MS - performance.now());
}

/** Displays the notice for `reply`, if it acknowledges an edit, `undo` or `redo`. */
export function acknowledgeEdit({ model: modelName, command, error, description }) {
  const edit = pendingEdits.find(
    (candidate) => candidate.modelName === modelName && candidate.command === command,
  );
  pendingEdits = pendingEdits.filter((other) => other !== edit);
  const text = { undo: `Undone: ${description}.`, redo: `Redone: ${description}.` }[command];
  if (error || !(text || edit)) return;
  clearTimeout(noticeTimer);
  // A deleted model has no Undo button of its own, so its notice stays.
  if (command !== "delete") noticeTimer = setTimeout(dismissEditNotice, EDIT_NOTICE_DISPLAY_MS);
  const editNotice = {
    modelName,
    text: text ?? edit.text,
    reverseCommand: command === "undo" ? "redo" : "undo",
    historyKey: getHistoryKey(modelName),
  };
  updateState({ editNotice });
}

/** Removes the notice if its button would now reverse another step. */
export function dismissOutdatedEditNotice() {
  const { editNotice } = getState();
  if (editNotice && editNotice.historyKey !== getHistoryKey(editNotice.modelName)) {
    dismissEditNotice();
  }
}

export function dismissEditNotice() {
  updateState({ editNotice: null });
}

export function discardPendingEdits() {
  pendingEdits = [];
}

function getHistoryKey(modelName) {
  const state = getState();
  if (!state.frame.model_names.includes(modelName)) return "deleted";
  const model = state.selectedModel === modelName ? getServedModelStatus(state) : null;
  return JSON.stringify([model?.undo_description, model?.redo_description, model?.is_recording]);
}
