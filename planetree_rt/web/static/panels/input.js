// The latest input vector, the audio level, and the Gate and Big buttons.
import { sendCommand } from "../actions/commands.js";
import {
  getElement,
  isHidden,
  memoizeByIdentity,
  memoizeByValue,
  resetCanvas,
  setMeter,
  setText,
} from "../dom.js";
import { formatNumber } from "../format.js";
import { isShortcutEvent } from "../input_guards.js";
import { getModelStatus, isListening, isPadEnabled } from "../selectors.js";
import { getState, updateState } from "../store.js";

const MIN_LEVEL_DB = -72;
const MAX_PRINTED_VALUES = 6;
const BAR_GAP_PX = 2;
const MIN_PITCH_WITH_GAP_PX = 6;
const MIN_BAR_HEIGHT_PX = 2;
const SHORTCUT_BUTTON_IDS = { g: "gate", b: "toggle-big-view" };

// The [min, max] scale of each bar: the range of the examples, extended by live input.
let barRanges = [];

export function renderInputPanel(state, model) {
  const { scene, isBigView, isInputActive } = state;
  setText(getElement("gate").firstChild, model.is_gate_open ? "Gate open" : "Gate closed");
  getElement("gate").classList.toggle("closed", !model.is_gate_open);
  getElement("toggle-big-view").setAttribute("aria-pressed", isBigView);

  const levelDb = model.audio?.level_db ?? MIN_LEVEL_DB;
  const hasMeter = isListening(state) && Boolean(model.audio?.is_connected);
  getElement("level-row").hidden = !hasMeter;
  setMeter(getElement("level-bar"), 1 - levelDb / MIN_LEVEL_DB);
  setText(getElement("level"), levelDb > MIN_LEVEL_DB ? `${levelDb} dB` : "silent");

  resetBarRanges(scene);
  const isIdle = !isInputActive && model.point.length > 0 && !model.has_audio_input;
  setText(getElement("input-title"), isIdle ? "No input" : "Input");
  getElement("input-vector").classList.toggle("idle", isIdle);
  let placeholder = `Waiting for /planetree/${model.name}/in`;
  if (model.is_loading || hasMeter) placeholder = "";
  else if (model.has_audio_input) placeholder = "No audio input";
  else if (isPadEnabled(state)) placeholder = "Drag on the XY pad";
  drawVector(model.point, placeholder, innerWidth); // the width is only a memoization key
}

const resetBarRanges = memoizeByIdentity((scene) => {
  barRanges = [...(scene?.input_ranges ?? [])];
});

/** Extends the range of bar `index` to include `value`, and returns its fraction of that range. */
function scaleBarValue(index, value) {
  const [oldMin, oldMax] = barRanges[index] ?? [value, value];
  const [min, max] = [Math.min(oldMin, value), Math.max(oldMax, value)];
  barRanges[index] = [min, max];
  return max > min ? (value - min) / (max - min) : 0.5;
}

/** Draws a bar for each value of `point`. A value of null is NaN or infinite. */
const drawVector = memoizeByValue((point, placeholder) => {
  const { context, width, height } = resetCanvas(getElement("input-vector"));
  const texts = point
    .slice(0, MAX_PRINTED_VALUES)
    .map((value) => (value === null ? "not finite" : formatNumber(value)));
  const description = point.length ? `The last input: ${texts.join(", ")}` : placeholder;
  getElement("input-vector").ariaLabel = description;
  Object.assign(context, {
    font: "14px system-ui, sans-serif",
    textAlign: "center",
    textBaseline: "middle",
    fillStyle: "#9aa2b1",
  });
  if (!point.length) context.fillText(placeholder, width / 2, height / 2, width);
  const pitch = width / point.length;
  const barWidth = pitch > MIN_PITCH_WITH_GAP_PX ? pitch - BAR_GAP_PX : pitch;
  point.forEach((value, index) => {
    const left = index * pitch;
    context.fillStyle = value === null ? "#a3241a" : "#1d212a";
    context.fillRect(left, 0, barWidth, height);
    if (value !== null) {
      const fraction = scaleBarValue(index, value);
      const barHeight = MIN_BAR_HEIGHT_PX + fraction * (height - MIN_BAR_HEIGHT_PX);
      context.fillStyle = "#566178";
      context.fillRect(left, height, barWidth, -barHeight);
    }
    if (point.length > MAX_PRINTED_VALUES) return;
    context.fillStyle = "#eceef2";
    context.fillText(texts[index], left + barWidth / 2, height / 2, barWidth);
  });
});

getElement("gate").onclick = () =>
  sendCommand("gate", Number(!getModelStatus(getState()).is_gate_open));
getElement("toggle-big-view").onclick = () => updateState({ isBigView: !getState().isBigView });
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && getState().isBigView) updateState({ isBigView: false });
  const buttonId = SHORTCUT_BUTTON_IDS[event.key?.toLowerCase()];
  if (!buttonId || isHidden(getElement(buttonId)) || !isShortcutEvent(event)) return;
  event.preventDefault();
  getElement(buttonId).click();
});
