// Selecting and creating models, and each model's preferences.
import { getModelKind, getServedModelStatus } from "../selectors.js";
import { loadValue, saveValue } from "../storage.js";
import { DEFAULT_PREFERENCES, getState, INITIAL_MODEL_STATE, updateState } from "../store.js";
import { sendCommand, watchModel } from "./commands.js";
import { stopTake } from "./recording.js";
import { invalidateScene, refreshScene } from "./scene.js";

const getPreferencesKey = (frame, modelName) => `model:${frame.show_directory}/${modelName}`;

/** Selects the model `name`, and restores its preferences for the show of `frame`. */
export function selectModel(name, frame = getState().frame) {
  if (getState().activeTake) stopTake();
  invalidateScene();
  const preferences = { ...DEFAULT_PREFERENCES, ...loadValue(getPreferencesKey(frame, name)) };
  updateState({ ...INITIAL_MODEL_STATE, selectedModel: name, preferences, errorMessage: null });
  watchModel(name);
}

/** Selects the model `name`, after creating it if it is new. */
export function createModel(name) {
  const { frame } = getState();
  selectModel(name);
  if (frame.model_names.includes(name)) return;
  updatePreferences({ ...DEFAULT_PREFERENCES, isDraft: true, usesPad: frame.level_db === null });
  sendCommand("create");
}

export function updatePreferences(changes) {
  const { frame, selectedModel, preferences: previous } = getState();
  const preferences = { ...previous, ...changes };
  saveValue(getPreferencesKey(frame, selectedModel), preferences);
  updateState({ preferences });
  refreshScene();
}

export function addClass(label) {
  updatePreferences({ classSlots: insertLabel(getState().preferences.classSlots, label) });
}

export function removeClassRow(label) {
  updatePreferences({ classSlots: replaceLabel(getState().preferences.classSlots, label, null) });
}

/** Updates the preferences for the model's status. `previousModel` is its last status, or null. */
export function reconcilePreferences(previousModel) {
  const { preferences, lastPadPoint } = getState();
  const model = getServedModelStatus(getState());
  if (!model) return;
  let { classSlots } = preferences;
  const labels = model.example_counts.map(([label]) => label);
  // A renamed class keeps its number, and so its key.
  previousModel?.example_counts.forEach(([oldLabel], index) => {
    const newLabel = labels[index];
    if (newLabel === undefined || newLabel === oldLabel || labels.includes(oldLabel)) return;
    const isMerged = classSlots.includes(newLabel);
    classSlots = replaceLabel(classSlots, oldLabel, isMerged ? null : newLabel);
  });
  const listedLabels = new Set(classSlots);
  for (const [label, count] of model.example_counts) {
    if (count && !listedLabels.has(label)) classSlots = insertLabel(classSlots, label);
  }
  if (model.recording_label !== null) classSlots = insertLabel(classSlots, model.recording_label);
  const hasNewInput = previousModel && model.input_count > previousModel.input_count;
  const changes = {
    classSlots,
    // A new model offers the pad, until another input arrives first.
    usesPad: preferences.usesPad && !(hasNewInput && preferences.isDraft && !lastPadPoint),
    isDraft: preferences.isDraft && !model.dimensions,
    kind: model.kind === "bare_tree" ? preferences.kind : getModelKind(getState()),
  };
  if (Object.keys(changes).some((key) => changes[key] !== preferences[key])) {
    updatePreferences(changes);
  }
}

function insertLabel(slots, label) {
  if (slots.includes(label)) return slots;
  return slots.includes(null) ? slots.with(slots.indexOf(null), label) : [...slots, label];
}

const replaceLabel = (slots, oldLabel, newLabel) =>
  slots.map((label) => (label === oldLabel ? newLabel : label));
