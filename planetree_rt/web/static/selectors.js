// Values derived from the state in store.js.
import { NEW_MODEL_OPTION } from "./store.js";

const PAD_DIMENSIONS = 2;

/** The fields of a model's status that describe activity, as they are when there is none. */
export const INACTIVE_STATUS = Object.freeze({
  is_recording: false,
  recording_label: null,
  recorded_count: 0,
  is_training: false,
  point: [],
  position: null,
  result: null,
  values: [],
  audio: null,
});

const EMPTY_MODEL_STATUS = {
  ...INACTIVE_STATUS,
  kind: null,
  dimensions: 0,
  output_count: 0,
  has_audio_input: false,
  revision: 0,
  is_gate_open: true,
  example_counts: [],
  input_count: 0,
  event_count: 0,
  recent_results: [],
  undo_description: null,
  redo_description: null,
};

export const hasSelectedModel = ({ selectedModel }) =>
  selectedModel !== null && selectedModel !== NEW_MODEL_OPTION;

/** Returns the server's status of the selected model, or null if the frame does not have it. */
export const getServedModelStatus = ({ frame, selectedModel }) =>
  frame?.watched_model === selectedModel ? frame.model : null;

/** Returns the status of the selected model. `is_loading` is set until its first frame. */
export const getModelStatus = (state) =>
  getServedModelStatus(state) ?? {
    ...EMPTY_MODEL_STATUS,
    name: state.selectedModel,
    is_loading: !state.preferences.isDraft,
  };

/** Returns whether the selected model exists, but its scene has not arrived. */
export const isSceneLoading = (state) => !state.scene && !state.preferences.isDraft;

export function getModelKind(state) {
  const kind = getModelStatus(state).kind ?? state.preferences.kind;
  return kind === "hits" ? "classifier" : kind; // both are taught with `record`
}

export const getClassLabels = ({ preferences }) =>
  preferences.classSlots.filter((label) => label !== null);

/** Returns the path of the current result, or null if the scene shows another tree. */
export const getActivePath = ({ scene }, model) =>
  (scene?.revision === model.revision && model.result?.path) || null;

export function isPadAvailable(state) {
  const model = getModelStatus(state);
  return !model.has_audio_input && [0, PAD_DIMENSIONS].includes(model.dimensions);
}

export const isPadEnabled = (state) => state.preferences.usesPad && isPadAvailable(state);

/** Returns whether the model learns from sounds, or will if its first take contains one. */
export function isListening(state) {
  const model = getModelStatus(state);
  if (model.has_audio_input) return true;
  const isUndecided = !model.dimensions && !model.point.length && !isPadEnabled(state);
  return isUndecided && getModelKind(state) === "classifier" && state.frame.level_db !== null;
}

export const isTeachable = (state) =>
  state.frame.can_teach && !state.connectionError && getModelKind(state) !== "bare_tree";

export const getOutputCount = (state) =>
  getModelStatus(state).output_count || state.preferences.outputCount;

/** Returns the [min, max] of the targets of output `index`, or 0 to 1 if that includes them. */
export function getOutputRange({ scene }, index) {
  const [min, max] = scene?.outputs?.[index]?.range ?? [0, 1];
  if (min >= 0 && max <= 1) return [0, 1];
  return min < max ? [min, max] : [Math.min(0, 2 * min), Math.max(0, 2 * max)];
}

/** Returns the value of each regression slider. */
export function getSliderValues(state) {
  const model = getModelStatus(state);
  const values = state.isFollowingOutputs && !model.is_recording ? model.values : [];
  return Array.from({ length: getOutputCount(state) }, (_, index) => {
    const [min, max] = getOutputRange(state, index);
    return values[index] ?? state.targets[index] ?? (min + max) / 2;
  });
}
