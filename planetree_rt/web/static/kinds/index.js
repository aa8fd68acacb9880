// Selects the panels of a model kind. A classifier with audio input has the kind "sound" here.
//
// A kind is a module named after it that exports `renderPanels(state, model)`. An element with
// the attribute `data-kinds` is visible only for the kinds that it lists.
import { getElement, memoizeByValue } from "../dom.js";
import { getModelKind, isListening } from "../selectors.js";
import * as bareTree from "./bare_tree.js";
import * as classifier from "./classifier.js";
import * as gesture from "./gesture.js";
import * as regression from "./regression.js";
import * as sound from "./sound.js";

const KIND_MODULES = { classifier, sound, regression, gesture, bare_tree: bareTree };

export function renderKindPanels(state, model) {
  const kind = isListening(state) ? "sound" : getModelKind(state);
  renderVisibility(kind);
  KIND_MODULES[kind]?.renderPanels(state, model);
}

const renderVisibility = memoizeByValue((kind) => {
  getElement("live-view").dataset.kind = kind;
  for (const element of document.querySelectorAll("[data-kinds]")) {
    element.hidden = !element.dataset.kinds.split(" ").includes(kind);
  }
});
