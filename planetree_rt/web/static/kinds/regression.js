// The panels of a regression model.
import { renderOutputsPanel } from "../panels/outputs.js";
import { renderValuesResult } from "../panels/result.js";
import { renderScore } from "../panels/score.js";
import { renderTeachingPanel } from "../panels/teaching.js";

export function renderPanels(state, model) {
  renderValuesResult(state, model);
  renderOutputsPanel(state, model);
  renderTeachingPanel(state, model, {
    title: "Outputs",
    isTrainable: state.scene?.take_groups[0]?.take_count > 1 || model.revision > 0,
    firstHint: "Record two poses or more, and set the sliders before each.",
    activity: "hold a pose",
  });
  renderScore(state);
}
