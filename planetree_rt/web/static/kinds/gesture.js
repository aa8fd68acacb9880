// The panels of a gesture model.
import { BACKGROUND_LABEL } from "/static/constants.js";
import { renderClassList } from "../panels/class_list.js";
import { renderGesturesPanel } from "../panels/gestures.js";
import { renderLabelResult } from "../panels/result.js";
import { renderScore } from "../panels/score.js";
import { renderTeachingPanel } from "../panels/teaching.js";

export function renderPanels(state, model) {
  const groups = state.scene?.take_groups ?? [];
  const takeCounts = new Map(groups.map((group) => [group.label?.text, group.take_count]));
  const counts = model.example_counts.map(([label]) => [label, takeCounts.get(label) ?? 0]);
  renderLabelResult(state, model, true);
  renderClassList(state, model, "gesture", counts);
  renderTeachingPanel(state, model, {
    title: "Gestures",
    isTrainable: groups.length > 0,
    firstHint: `Record each gesture two to five times, and other movement as "${BACKGROUND_LABEL}".`,
    activity: "perform it once",
  });
  renderGesturesPanel(state, model);
  renderScore(state);
}
