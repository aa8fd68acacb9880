// The panels of a classifier of vectors.
import { renderClassList } from "../panels/class_list.js";
import { renderLabelResult } from "../panels/result.js";
import { renderScore } from "../panels/score.js";
import { renderTeachingPanel } from "../panels/teaching.js";

const MIN_CLASS_COUNT = 2;

export function renderPanels(state, model) {
  renderLabelResult(state, model, model.has_audio_input);
  renderClassList(state, model);
  renderTeachingPanel(state, model, {
    title: "Classes",
    isTrainable: model.example_counts.filter(([, count]) => count).length >= MIN_CLASS_COUNT,
    firstHint: "Add two classes or more.",
    activity: "play",
  });
  renderScore(state);
}
