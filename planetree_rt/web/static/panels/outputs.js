// The regression sliders, which set the targets of a take, and otherwise follow the outputs.
import { updatePreferences } from "../actions/models.js";
import { setTargets } from "../actions/recording.js";
import {
  createButton,
  createElement,
  createListRenderer,
  getElement,
  memoizeByValue,
  setControlValue,
  setText,
} from "../dom.js";
import { formatNumber } from "../format.js";
import { getOutputCount, getOutputRange, getSliderValues } from "../selectors.js";
import { getState, updateState } from "../store.js";
import { createRecordButton, renderRecordButton } from "../widgets/record_button.js";

const MAX_NEW_OUTPUT_COUNT = 64;

const recordButton = createRecordButton(null);
const renderRows = createListRenderer(getElement("output-list"), ({ index }) => index, createRow);

export function renderOutputsPanel(state, model) {
  const values = getSliderValues(state);
  renderRows(
    values.map((value, index) => ({
      index,
      value,
      name: state.scene?.outputs?.[index]?.name ?? `value${index + 1}`,
      range: getSliderRange(state, index),
      isMapped: index === state.mappedOutput,
    })),
  );
  renderRecordButton(recordButton, model.is_recording, 1);
  getElement("output-count-controls").hidden = model.output_count > 0;
  getElement("remove-output").disabled = values.length === 1;
  getElement("add-output").disabled = values.length >= MAX_NEW_OUTPUT_COUNT;
  getElement("follow-outputs").disabled = !model.revision;
  getElement("follow-outputs").setAttribute(
    "aria-pressed",
    state.isFollowingOutputs && model.revision > 0,
  );
}

const computeRange = (values) => [Math.min(...values), Math.max(...values)];

/** Returns the range of the output, extended to the targets that were typed. */
const getSliderRange = (state, index) =>
  computeRange([...getOutputRange(state, index), ...(state.typedRanges[index] ?? [])]);

function createRow({ index }) {
  const nameButton = createButton("", "", () => updateState({ mappedOutput: index }));
  const slider = createElement("input", { type: "range", step: "any" });
  const field = createElement("input", { type: "number", step: "any" });
  const setTarget = (value) => setTargets(getSliderValues(getState()).with(index, value));
  // Following stops at the press, so that the outputs do not move the slider during a drag.
  slider.onpointerdown = field.onfocus = () => setTargets(getSliderValues(getState()));
  slider.oninput = () => setTarget(slider.valueAsNumber);
  field.onchange = () => {
    const value = field.valueAsNumber;
    if (!Number.isFinite(Math.fround(value))) return;
    const { typedRanges } = getState();
    const range = computeRange([value, ...(typedRanges[index] ?? [])]);
    updateState({ typedRanges: { ...typedRanges, [index]: range } });
    setTarget(value);
  };
  const renderRow = memoizeByValue(({ value, name, range: [min, max], isMapped }) => {
    setText(nameButton, name);
    nameButton.ariaLabel = `Show ${name} on the map`;
    nameButton.setAttribute("aria-pressed", isMapped);
    Object.assign(slider, { min, max, ariaLabel: name });
    field.ariaLabel = `Value of ${name}`;
    setControlValue(slider, value);
    setControlValue(field, formatNumber(value));
  });
  return { element: createElement("li", {}, nameButton, slider, field), renderRow };
}

function randomiseTargets() {
  const state = getState();
  setTargets(
    getSliderValues(state).map((_, index) => {
      const [min, max] = getSliderRange(state, index);
      return min + Math.random() * (max - min);
    }),
  );
}

const changeOutputCount = (change) =>
  updatePreferences({ outputCount: getOutputCount(getState()) + change });

getElement("output-controls").prepend(recordButton);
getElement("randomise").onclick = randomiseTargets;
getElement("add-output").onclick = () => changeOutputCount(1);
getElement("remove-output").onclick = () => changeOutputCount(-1);
getElement("follow-outputs").onclick = () => {
  const state = getState();
  updateState({ targets: getSliderValues(state), isFollowingOutputs: !state.isFollowingOutputs });
};
