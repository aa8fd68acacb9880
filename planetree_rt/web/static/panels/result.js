// The current result in large type, the recent results, and the recording indicator.
import { NEUTRAL_STYLE } from "/static/constants.js";
import { createElement, getElement, memoizeByValue, setMeter, setText } from "../dom.js";
import { abbreviateLabels, formatNumber, formatPercent } from "../format.js";
import { getClassLabels } from "../selectors.js";
import {
  createMarkerIcon,
  createStyledLabel,
  getColour,
  getResultLabel,
} from "../widgets/markers.js";

const PLACEHOLDER_LENGTH = 18; // sizes the font of a placeholder as for this many characters
const MAX_LABEL_LENGTH = 44; // fits in two lines on a phone
const MAX_RECENT_LABEL_LENGTH = 16;
const MAX_VALUE_COUNT = 6;
const VALUE_LENGTH = 7;
const PULSE_SCALE = 1.3;
const PULSE_MS = 120;

/** `hasEvents` means that results are hits or gestures, so a repeated label is a new result. */
export function renderLabelResult(state, model, hasEvents = false) {
  const result = model.result ?? (hasEvents ? model.recent_results[0] : null);
  const labels = getClassLabels(state);
  if (result) renderLabel(getResultLabel(result), labels);
  else renderPlaceholder(model);
  const isIdle = !state.isInputActive;
  setMeter(getElement("confidence-bar"), (!isIdle && result?.confidence) || 0);
  renderStatus(state, model, result ? `${formatPercent(result.confidence)} sure` : "");
  if (hasEvents && result && !isIdle && model.is_gate_open) pulseMarker(model.event_count);
  renderRecentResults(model.recent_results, labels);
}

export function renderValuesResult(state, model) {
  const texts = model.values
    .slice(0, MAX_VALUE_COUNT)
    .map((value) => (value === null ? "NaN" : formatNumber(value, 3)));
  if (model.values.length > MAX_VALUE_COUNT) texts.push("…");
  if (texts.length) renderText(texts.join("\u2003"), NEUTRAL_STYLE, VALUE_LENGTH * texts.length);
  else renderPlaceholder(model);
  setMeter(getElement("confidence-bar"), 0);
  renderStatus(state, model, "");
}

function renderStatus({ isInputActive }, model, confidenceText) {
  const parts = [model.is_gate_open ? "" : "held", isInputActive ? confidenceText : "idle"];
  setText(getElement("confidence"), model.is_loading ? "" : parts.filter(Boolean).join(", "));
  getElement("result").classList.toggle("idle", !isInputActive);
  setText(
    getElement("recording-indicator"),
    model.is_recording
      ? `● Recording ${model.recording_label ?? "values"}: ${model.recorded_count}`
      : "",
  );
}

function renderPlaceholder(model) {
  const text = model.is_loading ? "" : model.revision ? "ready" : "not trained";
  renderText(text, NEUTRAL_STYLE, PLACEHOLDER_LENGTH);
}

function renderLabel({ text, style_index: styleIndex }, labels) {
  const isLong = text.length > MAX_LABEL_LENGTH;
  const shortText = isLong ? abbreviateLabels([text, ...labels], MAX_LABEL_LENGTH).get(text) : text;
  renderText(shortText, styleIndex, shortText.length);
}

const renderText = memoizeByValue((text, styleIndex, characterCount) => {
  getElement("result-label").textContent = text;
  getElement("result-marker").replaceChildren(
    styleIndex === NEUTRAL_STYLE ? "" : createMarkerIcon(styleIndex),
  );
  getElement("result").style.setProperty("--class-colour", getColour(styleIndex));
  getElement("result").style.setProperty("--character-count", characterCount);
});

// Runs once per event count, so that consecutive events of one class are distinguishable.
const pulseMarker = memoizeByValue(() => {
  const marker = getElement("result-marker");
  if (matchMedia("(prefers-reduced-motion)").matches || marker.getAnimations().length) return;
  marker.animate({ scale: [PULSE_SCALE, 1] }, PULSE_MS);
});

const renderRecentResults = memoizeByValue((results, labels) => {
  const allLabels = [...labels, ...results.map(({ label }) => label)];
  const texts = abbreviateLabels(allLabels, MAX_RECENT_LABEL_LENGTH);
  const items = results.map((result) =>
    createElement(
      "li",
      {},
      createStyledLabel(getResultLabel(result), texts.get(result.label)),
      createElement("small", {}, formatPercent(result.confidence)),
    ),
  );
  getElement("recent-results").replaceChildren(...items);
});
