// The playground: editable points in the unit square, and their exact tree or witness.
import { PLAYGROUND_LABELS, SEPARATOR_KINDS } from "/static/constants.js";
import { fetchFromServer } from "../connection.js";
import {
  clampValue,
  createElement,
  getElement,
  getPointerPosition,
  isHidden,
  memoizeByIdentity,
  setControlValue,
} from "../dom.js";
import { getKeyDigit, isShortcutEvent } from "../input_guards.js";
import { getState, updateState } from "../store.js";
import { addDownloadButtons } from "../widgets/download_buttons.js";
import { MapView } from "../widgets/map_view.js";
import { createStyledLabel } from "../widgets/markers.js";
import { TreeView } from "../widgets/tree_view.js";

const HIT_RADIUS_PX = 12; // a click this close to a point removes it
// These distances are fractions of the square's side.
const CURSOR_STEP = 0.05;
const PRESET_MARGIN = 0.05;
const COORDINATE_STEPS = 1000;

const ARROW_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
};
const PRESET_POINT_COUNT = 44;
const R2_INCREMENTS = [0.7549, 0.5698]; // of the R2 low-discrepancy sequence
// Each function returns the class of a point, given relative to the centre.
const PRESETS = {
  Nothing: null,
  Stripe: (x, y) => Number(Math.abs(x + 0.5 * y) < 0.17),
  Island: (x, y) => Number(Math.hypot(x, y) < 0.27),
  Cross: (x, y) => Number(x * y > 0),
  Quarters: (x, y) => 2 * (x + 0.3 * y > 0) + (y > 0.1 * x),
};
const TOO_FEW_CLASSES = { verdict: "Add points of two classes" };
const SEARCHING = {
  verdict: "Searching…",
  explanation: "The first search with a separator compiles it, which can take a while.",
};

const mapElement = getElement("playground-map");
const mapView = new MapView(mapElement);
const treeView = new TreeView(getElement("playground-tree"));
let isRequestPending = false;

const hasTwoClasses = (problem) => new Set(problem.classes).size >= 2;

const quantisePoint = (point) =>
  point.map((value) => Math.round(COORDINATE_STEPS * clampValue(value, 0, 1)) / COORDINATE_STEPS);

export function renderPlayground(state) {
  const problem = state.playgroundProblem;
  const placeholder = hasTwoClasses(problem) ? SEARCHING : TOO_FEW_CLASSES;
  renderSolution(problem, state.playgroundSolution ?? placeholder);
  renderClassButtons(state.playgroundClass);
  setControlValue(getElement("kinds"), problem.kind);
  if (state.view === "playground" && state.frame && !state.playgroundSolution) requestSolution();
  mapView.setCursor(state.isPlaygroundCursorVisible ? state.playgroundCursor : null, null);
}

const renderSolution = memoizeByIdentity(({ points, classes, kind }, solution) => {
  const { verdict, explanation = "", scene, witness = [] } = solution;
  const [x, y] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const emptyScene = { cells: [], split_lines: [], annotations: [] };
  mapView.setScene({ ...emptyScene, ...scene, points: { x, y, classes } });
  mapView.setHighlights(witness.map((row) => points[row]));
  treeView.setNodes(scene?.tree_nodes ?? []);
  getElement("kind-summary").textContent = describeSeparator(SEPARATOR_KINDS[kind]);
  getElement("verdict").textContent = verdict;
  getElement("explanation").textContent = explanation;
  getElement("playground-downloads").hidden = !scene;
});

const renderClassButtons = memoizeByIdentity((selectedClass) => {
  [...getElement("playground-classes").children].forEach((button, index) =>
    button.setAttribute("aria-pressed", index === selectedClass),
  );
});

function describeSeparator({ noun, max_class_count: maxCount }) {
  const limit = maxCount > PLAYGROUND_LABELS.length ? "any number of" : `up to ${maxCount}`;
  return `One ${noun}, for ${limit} classes.`;
}

function editProblem(changes) {
  const playgroundProblem = { ...getState().playgroundProblem, ...changes };
  updateState({ playgroundProblem, playgroundSolution: null });
}

// One request runs at a time. Edits made during it are solved together afterwards.
async function requestSolution() {
  const problem = getState().playgroundProblem;
  if (isRequestPending || !hasTwoClasses(problem)) return;
  isRequestPending = true;
  const playgroundSolution = await fetchFromServer("/solve", {}, problem)
    .then((response) => response.json())
    .catch((error) => ({ verdict: "No result", explanation: error.message }));
  isRequestPending = false;
  if (problem === getState().playgroundProblem) updateState({ playgroundSolution });
  else requestSolution();
}

/** Removes the point at `position`, or adds one if there is none. */
function togglePoint(position) {
  const { playgroundProblem, playgroundClass } = getState();
  const { points, classes } = playgroundProblem;
  const hitRadius = HIT_RADIUS_PX / mapElement.clientWidth;
  const index = points.findIndex(
    ([x, y]) => Math.hypot(x - position[0], y - position[1]) < hitRadius,
  );
  editProblem(
    index < 0
      ? { points: [...points, quantisePoint(position)], classes: [...classes, playgroundClass] }
      : { points: points.toSpliced(index, 1), classes: classes.toSpliced(index, 1) },
  );
}

function loadPreset(getClass) {
  const points = Array.from({ length: getClass ? PRESET_POINT_COUNT : 0 }, (_, index) => {
    const unitPoint = R2_INCREMENTS.map((increment) => (0.5 + index * increment) % 1);
    return quantisePoint(unitPoint.map((value) => PRESET_MARGIN + (1 - 2 * PRESET_MARGIN) * value));
  });
  editProblem({ points, classes: points.map(([x, y]) => getClass(x - 0.5, y - 0.5)) });
}

mapElement.onclick = (event) => {
  updateState({ isPlaygroundCursorVisible: false });
  togglePoint(getPointerPosition(mapElement, event));
};
mapElement.onblur = () => updateState({ isPlaygroundCursorVisible: false });
mapElement.onkeydown = (event) => {
  const direction = ARROW_DIRECTIONS[event.key];
  let cursor = getState().playgroundCursor;
  if (direction) {
    cursor = quantisePoint(cursor.map((value, axis) => value + CURSOR_STEP * direction[axis]));
  } else if (event.key === " " || event.key === "Enter") togglePoint(cursor);
  else return;
  event.preventDefault();
  updateState({ playgroundCursor: cursor, isPlaygroundCursorVisible: true });
};
addEventListener("keydown", (event) => {
  if (isHidden(mapElement) || !isShortcutEvent(event)) return;
  const index = getKeyDigit(event) - 1;
  if (index in PLAYGROUND_LABELS) updateState({ playgroundClass: index });
});

PLAYGROUND_LABELS.forEach((text, index) => {
  const label = createStyledLabel({ text, style_index: index });
  const button = createElement("button", {}, label, " ", createElement("kbd", {}, index + 1));
  button.onclick = () => updateState({ playgroundClass: index });
  getElement("playground-classes").append(button);
});
for (const [name, getClass] of Object.entries(PRESETS)) {
  const button = createElement("button", {}, name);
  button.onclick = () => loadPreset(getClass);
  getElement("presets").append(button);
}
getElement("kinds").append(
  ...Object.keys(SEPARATOR_KINDS).map((kind) => createElement("option", {}, kind)),
);
getElement("kinds").onchange = ({ target }) => editProblem({ kind: target.value });
addDownloadButtons(
  getElement("playground-downloads"),
  (format) => fetchFromServer("/solve", { format }, getState().playgroundProblem),
  () => getState().playgroundProblem.kind,
);
