// The panels of a bare tree, whose labels are its paths.
import { renderClassList } from "../panels/class_list.js";
import { renderLabelResult } from "../panels/result.js";
import { renderTeachingPanel } from "../panels/teaching.js";

export function renderPanels(state, model) {
  renderLabelResult(state, model);
  renderClassList(state, model);
  renderTeachingPanel(state, model, {
    title: "Classes",
    isTrainable: false,
    firstHint: "A bare buffer outputs paths, and cannot be taught.",
  });
}
