// Owns all application state. Panels render from it and keep only DOM nodes and drawing caches.
import { SEPARATOR_KINDS } from "/static/constants.js";
import { loadValue, saveValue } from "./storage.js";

/** The selector's value for "New model…". No model name contains a slash. */
export const NEW_MODEL_OPTION = "/";

export const DEFAULT_PREFERENCES = Object.freeze({
  classSlots: [], // the label of each number key, or null; removing a class moves no other key
  kind: "classifier", // applies until the model has an example
  outputCount: 2, // likewise
  usesPad: false,
  isDraft: false, // created on this page, and without an example so far
});

/** The state that belongs to the selected model, as it is after a selection. */
export const INITIAL_MODEL_STATE = Object.freeze({
  scene: null, // the latest /scene response
  preferences: DEFAULT_PREFERENCES, // saved for each show and model
  activeTake: null, // started on this page; see actions/recording.js
  isInputActive: false, // whether an input arrived recently
  inputHistory: [], // { time, point, events } per frame, oldest first; for gesture models
  highlightedPositions: [], // on the map
  padPosition: null, // while the pad is pressed
  lastPadPoint: null, // the last input that the pad sent
  targets: [], // of the next regression take
  typedRanges: {}, // by output index: values that extend the range of its slider
  isFollowingOutputs: true, // whether the regression sliders show outputs instead of targets
  mappedOutput: 0, // the index of the output on the heat map
  pendingSettings: {}, // by command: values that the server has not confirmed yet
  expandedLabels: [], // the classes whose earlier takes are listed
  playingTakeId: null,
});

const locationParameters = new URLSearchParams(location.hash.slice(1));
const savedProblem = loadValue("playgroundProblem");
const SAVED_FIELDS = ["isHandsFree", "playgroundProblem"];

// Values are replaced, never mutated, so that panels can detect changes by identity.
let state = Object.freeze({
  frame: null, // the latest WebSocket message
  connectionError: null,
  errorMessage: null,
  editNotice: null, // the last edit, with the command that reverses it; see actions/commands.js
  serverNotices: [], // { text, modelName, time }

  view: locationParameters.has("playground") ? "playground" : "live",
  isBigView: false,
  isHandsFree: loadValue("isHandsFree") === true,
  selectedModel: locationParameters.get("model"),
  ...INITIAL_MODEL_STATE,

  playgroundProblem: Object.hasOwn(SEPARATOR_KINDS, savedProblem?.kind)
    ? savedProblem
    : { points: [], classes: [], kind: Object.keys(SEPARATOR_KINDS)[0] },
  playgroundSolution: null, // the /solve response for playgroundProblem, once it arrives
  playgroundClass: 0, // of new points
  playgroundCursor: [0.5, 0.5],
  isPlaygroundCursorVisible: false,
});

let renderer = null;
let isRendering = false;

export const getState = () => state;

/** Merges `changes` into the state, and renders it before returning. */
export function updateState(changes) {
  state = Object.freeze({ ...state, ...changes });
  for (const field of SAVED_FIELDS) if (field in changes) saveValue(field, changes[field]);
  // Rendering can move the focus, whose handlers update the state. The loop renders that too.
  if (isRendering) return;
  isRendering = true;
  try {
    let renderedState;
    while (renderedState !== state) {
      renderedState = state;
      renderer(renderedState);
    }
  } finally {
    isRendering = false;
  }
}

/** Calls `render(state)` now, and after each update. */
export function setRenderer(render) {
  renderer = render;
  updateState({});
}
