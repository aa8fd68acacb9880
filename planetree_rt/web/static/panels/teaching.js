// The parts of the teaching panel that all kinds share: the kind, Undo, Redo, Train and the hint.
import { sendCommand } from "../actions/commands.js";
import { updatePreferences } from "../actions/models.js";
import { pressRecord, trainModel } from "../actions/recording.js";
import { getElement, isHidden, setText } from "../dom.js";
import { getKeyDigit, guardDoubleClick, isShortcutEvent } from "../input_guards.js";
import { getModelKind, isListening, isPadEnabled, isTeachable } from "../selectors.js";
import { getState, updateState } from "../store.js";

export const SLOT_DIGITS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 0];

const SHORTCUT_BUTTON_IDS = { u: "undo", r: "redo", t: "train" };
const REMOTE_HINT = "To teach from this machine, serve with --allow-remote-teaching.";

const controls = getElement("teaching-controls");
const kindSelector = getElement("kind-selector");

/** `firstHint` applies until `isTrainable`; `activity` is what the user does during a take. */
export function renderTeachingPanel(state, model, { title, isTrainable, firstHint, activity }) {
  const isTrainingDue = isTrainable && Boolean(state.scene?.needs_training);
  setText(getElement("teaching-title"), title);
  controls.disabled = !isTeachable(state);
  // It stays until training, so that the Record buttons do not move at the first take.
  kindSelector.hidden = Boolean(model.revision || model.is_loading);
  for (const button of kindSelector.children) {
    const isSelected = button.value === getModelKind(state);
    button.setAttribute("aria-pressed", isSelected);
    button.disabled = model.kind !== null && !isSelected;
  }
  getElement("hands-free").checked = state.isHandsFree;
  renderHistoryButton(getElement("undo"), "Undo", model.undo_description);
  renderHistoryButton(getElement("redo"), "Redo", model.redo_description);
  getElement("train").classList.toggle("primary", isTrainingDue);
  setText(getElement("train").firstChild, model.is_training ? "Training…" : "Train");

  let hint = describeRecording(state, activity);
  if (!state.frame.can_teach) hint = REMOTE_HINT;
  else if (model.is_loading) hint = "";
  else if (!activity) hint = firstHint;
  else if (model.has_audio_input && !model.audio?.is_connected) hint = "There is no audio input.";
  else if (model.is_recording) hint = describeRunningTake(state, model);
  else if (!isTrainable) hint = `${firstHint} ${hint}`;
  else if (isTrainingDue) hint = "The examples have changed. Press Train.";
  setText(getElement("teaching-hint"), hint);
}

function renderHistoryButton(button, verb, description) {
  button.disabled = description === null;
  button.title = description === null ? "" : `${verb}: ${description}`;
}

function describeRecording(state, activity) {
  if (state.isHandsFree) return `Press Record, ${activity}, and press it again.`;
  if (isPadEnabled(state)) return "Click Record, then drag on the XY pad.";
  return `Hold Record, or its number key, while you ${activity}.`;
}

function describeRunningTake(state, model) {
  if (isPadEnabled(state)) return "Drag on the XY pad.";
  if (isListening(state) || state.isInputActive) return "Play.";
  return `No input. Send numbers to /planetree/${model.name}/in.`;
}

function handleKeyDown(event) {
  if (isHidden(controls) || controls.disabled || !isShortcutEvent(event)) return;
  const state = getState();
  const slotIndex = SLOT_DIGITS.indexOf(getKeyDigit(event));
  const label = state.preferences.classSlots[slotIndex] ?? null;
  const buttonId = SHORTCUT_BUTTON_IDS[event.key.toLowerCase()];
  const isRegression = getModelKind(state) === "regression";
  if (isRegression && slotIndex === 0) pressRecord(null, event.code);
  else if (!isRegression && label !== null) pressRecord(label, event.code);
  else if (buttonId) getElement(buttonId).click();
  else return;
  event.preventDefault();
}

getElement("undo").onclick = guardDoubleClick(() => sendCommand("undo"));
getElement("redo").onclick = guardDoubleClick(() => sendCommand("redo"));
getElement("train").onclick = trainModel;
getElement("hands-free").onchange = ({ target }) => updateState({ isHandsFree: target.checked });
for (const button of kindSelector.children) {
  button.onclick = () => updatePreferences({ kind: button.value });
}
addEventListener("keydown", handleKeyDown);
