// The Sound check panel: the level with its onsets, the onset settings, and the last hits.
import { changeSetting } from "../actions/commands.js";
import {
  clampValue,
  createElement,
  getElement,
  getPointerPosition,
  memoizeByValue,
  resetCanvas,
  setText,
} from "../dom.js";
import { formatPercent } from "../format.js";
import { getClassLabels, getModelStatus, isTeachable } from "../selectors.js";
import { getState } from "../store.js";
import { createEventListRenderer } from "../widgets/event_list.js";
import { bindSettingControls } from "../widgets/setting_controls.js";
import { drawEventMarkers, LABEL_AREA_HEIGHT_PX } from "../widgets/timeline.js";

const MIN_LEVEL_DB = -100; // at the bottom of the display; 0 dB is below the labels
const SPAN_SECONDS = 5;
const LEVEL_COLOUR = "#566178";
const KEY_STEPS_DB = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1 };
const MIN_EXAMPLE_COUNT = 8;
const MIN_RECALL = 0.9;
const MAX_ADVICE_COUNT = 6;

const canvas = getElement("level-history");
const thresholdScale = getElement("threshold-scale");
const thresholdLine = getElement("threshold");
const renderSettings = bindSettingControls(getElement("sound-settings"));
const renderHits = createEventListRenderer(getElement("recent-hits"), "velocity");

const getLevelFraction = (levelDb) => clampValue(1 - levelDb / MIN_LEVEL_DB, 0, 1);

const getThreshold = (state) =>
  state.pendingSettings.threshold ?? getModelStatus(state).audio?.settings.threshold;

export function renderSoundCheckPanel(state, model) {
  const { audio } = model;
  const labels = getClassLabels(state);
  const isAdjustable = Boolean(audio) && isTeachable(state);
  getElement("no-audio-note").hidden = Boolean(audio?.is_connected || state.connectionError);
  getElement("sound-settings").disabled = !isAdjustable;
  thresholdLine.inert = !isAdjustable;
  renderChannelLimit(audio?.channel_count);
  renderSettings(state, audio?.settings ?? {});
  renderThreshold(getThreshold(state));
  drawLevels(audio, labels, innerWidth);
  renderHits(model.recent_results);
  renderAdvice(listAdvice(labels, model.example_counts, state.scene));
}

function renderChannelLimit(channelCount) {
  getElement("channel").max = channelCount || "";
}

const renderThreshold = memoizeByValue((thresholdDb) => {
  thresholdLine.hidden = !Number.isFinite(thresholdDb);
  thresholdLine.style.bottom = `${100 * getLevelFraction(thresholdDb)}%`;
  thresholdLine.ariaValueNow = Math.round(thresholdDb);
  setText(thresholdLine.firstElementChild, `Threshold ${Math.round(thresholdDb)} dB`);
});

const drawLevels = memoizeByValue((audio, labels) => {
  const { context, width, height } = resetCanvas(canvas);
  if (!audio) return;
  const { levels_db: levels, onsets } = audio;
  const pitch = (width * audio.level_interval_seconds) / SPAN_SECONDS;
  context.beginPath();
  levels.forEach((levelDb, index) => {
    const barHeight = getLevelFraction(levelDb) * (height - LABEL_AREA_HEIGHT_PX);
    context.rect(width - (levels.length - index) * pitch, height, pitch, -barHeight);
  });
  Object.assign(context, { fillStyle: LEVEL_COLOUR }).fill();
  const events = onsets.map(({ age_seconds: age, hits }) => ({
    x: width * (1 - age / SPAN_SECONDS),
    results: hits,
  }));
  drawEventMarkers(context, events, labels, width, height);
  canvas.dataset.onsetCount = onsets.length;
});

/** Returns a text for each class that has few examples, or a low held-out recall. */
function listAdvice(labels, exampleCounts, scene) {
  const counts = new Map(exampleCounts);
  const score = scene?.needs_training ? null : scene?.score;
  return labels.flatMap((label) => {
    const count = counts.get(label) ?? 0;
    if (count < MIN_EXAMPLE_COUNT) return `${label}: ${count} of ${MIN_EXAMPLE_COUNT} sounds`;
    const index = score?.labels.findIndex(({ text }) => text === label) ?? -1;
    const row = score?.confusion_counts[index];
    const recall = row ? row[index] / row.reduce((sum, cell) => sum + cell) : 1;
    return recall < MIN_RECALL ? `${label}: ${formatPercent(recall)} recognised` : [];
  });
}

const renderAdvice = memoizeByValue((texts) => {
  const items = texts.slice(0, MAX_ADVICE_COUNT).map((text) => createElement("li", {}, text));
  getElement("example-advice").replaceChildren(...items);
  getElement("example-advice-note").hidden = texts.length > 0;
});

const setThreshold = (thresholdDb) =>
  changeSetting("threshold", clampValue(Math.round(thresholdDb), MIN_LEVEL_DB, 0));

thresholdScale.style.top = `${LABEL_AREA_HEIGHT_PX}px`;
Object.assign(thresholdLine, { ariaValueMin: MIN_LEVEL_DB, ariaValueMax: 0 });
thresholdLine.onpointerdown = (event) => thresholdLine.setPointerCapture(event.pointerId);
thresholdLine.onpointermove = (event) => {
  if (!thresholdLine.hasPointerCapture(event.pointerId)) return;
  setThreshold((1 - getPointerPosition(thresholdScale, event)[1]) * MIN_LEVEL_DB);
};
thresholdLine.onkeydown = (event) => {
  if (!(event.key in KEY_STEPS_DB)) return;
  event.preventDefault();
  setThreshold(getThreshold(getState()) + KEY_STEPS_DB[event.key]);
};
