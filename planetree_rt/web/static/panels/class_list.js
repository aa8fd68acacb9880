// A row per class or gesture, with its Record and Forget buttons.
import { NEUTRAL_STYLE } from "/static/constants.js";
import { sendEdit } from "../actions/commands.js";
import { addClass, removeClassRow } from "../actions/models.js";
import {
  addSubmitHandler,
  createButton,
  createElement,
  createListRenderer,
  getElement,
  memoizeByValue,
} from "../dom.js";
import { formatCount } from "../format.js";
import { guardDoubleClick } from "../input_guards.js";
import { getModelStatus } from "../selectors.js";
import { getState } from "../store.js";
import { validateLabel } from "../validation.js";
import { createStyledLabel } from "../widgets/markers.js";
import { createRecordButton, renderRecordButton } from "../widgets/record_button.js";
import { SLOT_DIGITS } from "./teaching.js";

const form = getElement("new-class");
const renderList = createListRenderer(getElement("class-list"), ({ label }) => label, createRow);

/** `noun` names a row. `counts` is the [label, count] of each class, in order of class number. */
export function renderClassList(state, model, noun = "class", counts = model.example_counts) {
  renderRows(state.preferences.classSlots, counts, model.recording_label, noun);
}

const renderRows = memoizeByValue((slots, counts, recordingLabel, noun) => {
  form.elements.text.placeholder = form.elements.text.ariaLabel = `New ${noun}`;
  const classesByLabel = new Map(counts.map(([label, count], index) => [label, [index, count]]));
  const rows = slots.map((label, slotIndex) => {
    const [styleIndex, count] = classesByLabel.get(label) ?? [NEUTRAL_STYLE, 0];
    const digit = SLOT_DIGITS[slotIndex] ?? "";
    return { label, styleIndex, count, isRecording: label === recordingLabel, digit };
  });
  renderList(rows.filter(({ label }) => label !== null));
});

function createRow({ label }) {
  const countElement = createElement("span", { class: "example-count" });
  const recordButton = createRecordButton(label);
  const handleForget = guardDoubleClick(() => forgetClass(label));
  const buttons = [recordButton, createButton("Forget", `Forget ${label}`, handleForget)];
  const controls = createElement("div", { class: "row" }, countElement, ...buttons);
  const element = createElement("li", {}, createElement("span"), controls);
  const renderRow = memoizeByValue(({ styleIndex, count, isRecording, digit }) => {
    element.firstChild.replaceWith(createStyledLabel({ text: label, style_index: styleIndex }));
    countElement.textContent = count.toLocaleString("en");
    renderRecordButton(recordButton, isRecording, digit);
  });
  return { element, renderRow };
}

/** Deletes the examples of `label`, or its row if it has none. */
function forgetClass(label) {
  const count = new Map(getModelStatus(getState()).example_counts).get(label);
  if (count) sendEdit(`Forgot ${label}: ${formatCount(count, "example")}.`, "forget", label);
  else removeClassRow(label);
}

addSubmitHandler(form, addClass, validateLabel);
