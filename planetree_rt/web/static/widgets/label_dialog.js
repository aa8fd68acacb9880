// A dialog that asks for a class name.
import { addSubmitHandler, createButton, getElement } from "../dom.js";
import { validateLabel } from "../validation.js";

const dialog = getElement("label-dialog");
const form = dialog.querySelector("form");
let handleLabel;

/** Calls `onLabel(label)` with the entered text or one of `choices`, unless it is cancelled. */
export function openLabelDialog({ title, hint = "", value = "", choices = [] }, onLabel) {
  handleLabel = onLabel;
  getElement("label-dialog-title").textContent = title;
  getElement("label-dialog-hint").textContent = hint;
  getElement("label-choices").replaceChildren(
    ...choices.map((label) => createButton(label, label, () => submitLabel(label), "")),
  );
  form.reset();
  form.elements.text.value = value;
  dialog.showModal();
  if (!choices.length) form.elements.text.select();
}

function submitLabel(label) {
  dialog.close();
  handleLabel(label);
}

addSubmitHandler(form, submitLabel, validateLabel);
getElement("cancel-label").onclick = () => dialog.close();
