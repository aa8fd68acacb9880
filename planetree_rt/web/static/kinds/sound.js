// The panels of a classifier of sounds.
import { renderSoundCheckPanel } from "../panels/sound_check.js";
import * as classifier from "./classifier.js";

export function renderPanels(state, model) {
  classifier.renderPanels(state, model);
  renderSoundCheckPanel(state, model);
}
