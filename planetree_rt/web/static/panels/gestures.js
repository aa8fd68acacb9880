// The Gestures panel: the recent input with each event on it, the sensitivity and the last events.
import { INPUT_HISTORY_MS } from "../actions/frames.js";
import { getElement, memoizeByIdentity, resetCanvas } from "../dom.js";
import { getClassLabels, isTeachable } from "../selectors.js";
import { createEventListRenderer } from "../widgets/event_list.js";
import { bindSettingControls } from "../widgets/setting_controls.js";
import { drawEventMarkers, LABEL_AREA_HEIGHT_PX } from "../widgets/timeline.js";

const MAX_TRACE_COUNT = 8;
const MAX_GAP_MS = 500; // a longer pause in the input interrupts the traces
const TRACE_COLOURS = ["#eceef2", "#8fa3c8", "#c8b48f", "#8fc8b0"];
const TRACE_MARGIN_PX = 4;

const canvas = getElement("input-history");
const renderSettings = bindSettingControls(getElement("gesture-settings"));
const renderEvents = createEventListRenderer(getElement("gesture-events"), "confidence");

export function renderGesturesPanel(state, model) {
  getElement("gesture-settings").disabled = !isTeachable(state);
  renderSettings(state, { sensitivity: model.sensitivity });
  renderEvents(model.recent_results);
  drawHistory(state.inputHistory, state.scene, state.preferences, innerWidth);
}

const drawHistory = memoizeByIdentity((history, scene, preferences) => {
  const { context, width, height } = resetCanvas(canvas);
  if (!history.length) return;
  const getX = (time) => width * (1 - (history.at(-1).time - time) / INPUT_HISTORY_MS);
  const traceHeight = height - LABEL_AREA_HEIGHT_PX - 2 * TRACE_MARGIN_PX;
  history.at(-1).point.slice(0, MAX_TRACE_COUNT).forEach((_, axis) => {
    const entries = history.filter(({ point }) => Number.isFinite(point[axis]));
    const values = entries.map(({ point }) => point[axis]).concat(scene?.input_ranges[axis] ?? []);
    const [min, max] = [Math.min(...values), Math.max(...values)];
    context.beginPath();
    entries.forEach(({ time, point }, index) => {
      const fraction = max > min ? (point[axis] - min) / (max - min) : 0.5;
      const isConnected = time - entries[index - 1]?.time < MAX_GAP_MS;
      const y = height - TRACE_MARGIN_PX - fraction * traceHeight;
      context[isConnected ? "lineTo" : "moveTo"](getX(time), y);
    });
    const strokeStyle = TRACE_COLOURS[axis % TRACE_COLOURS.length];
    Object.assign(context, { strokeStyle, lineWidth: 1.5 }).stroke();
  });
  const events = history
    .filter((entry) => entry.events.length)
    .map((entry) => ({ x: getX(entry.time) - 1, results: entry.events }));
  drawEventMarkers(context, events, getClassLabels({ preferences }), width, height);
});
