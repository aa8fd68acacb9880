// The Map panel of the live view, which is also the XY pad.
import { HEAT_COLOURS } from "/static/constants.js";
import { updatePreferences } from "../actions/models.js";
import { endStroke, getPadPosition, moveStroke, startStroke } from "../actions/pad.js";
import { getElement, getPointerPosition, memoizeByIdentity, setText } from "../dom.js";
import { formatRange } from "../format.js";
import { getActivePath, isPadAvailable, isPadEnabled, isSceneLoading } from "../selectors.js";
import { getState } from "../store.js";
import { MapView } from "../widgets/map_view.js";

const mapElement = getElement("map");
const mapView = new MapView(mapElement);

export function renderMapPanel(state, model) {
  const isPad = isPadEnabled(state);
  setText(getElement("map-title"), isPad ? "XY pad" : "Map");
  getElement("toggle-pad").hidden = !isPadAvailable(state);
  getElement("toggle-pad").setAttribute("aria-pressed", isPad);
  mapElement.classList.toggle("pad", isPad);
  renderScene(state.scene, state.mappedOutput, isPad, isSceneLoading(state));
  mapView.setHighlights(state.highlightedPositions);
  const position = isPad ? getPadPosition(state, model.point) : model.position;
  mapView.setCursor(state.padPosition ?? position, getActivePath(state, model));
}

const renderScene = memoizeByIdentity((scene, outputIndex, isPad, isLoading) => {
  const output = scene?.outputs?.[outputIndex];
  mapView.setScene(output ? applyOutput(scene, output) : scene);
  const hasContent = scene?.summary || scene?.points.classes.length;
  const placeholder = isPad ? "drag here to send x and y" : "fills after each take";
  getElement("map-caption").textContent = hasContent ? scene.caption : isLoading ? "" : placeholder;
  getElement("map-axes").textContent = hasContent ? describeAxes(scene) : "";
  getElement("heat-legend").hidden = !output;
  if (output) setText(getElement("heat-range"), `${output.name}, ${formatRange(...output.range)}`);
});

/** Returns `scene` coloured by one regression output. */
const applyOutput = (scene, { heat_map: heatMap, point_levels: levels }) => ({
  ...scene,
  split_lines: [], // the outputs are continuous across them
  heat_map: heatMap,
  points: { ...scene.points, levels },
});

function describeAxes({ axis_names: [xName, yName], bounds: [left, bottom, right, top] }) {
  const yText = yName ? `\u2003↑ ${yName}, ${formatRange(bottom, top)}` : "";
  return `→ ${xName}, ${formatRange(left, right)}${yText}`;
}

getElement("heat-scale").style.background = `linear-gradient(to right, ${HEAT_COLOURS})`;
getElement("toggle-pad").onclick = () =>
  updatePreferences({ usesPad: !getState().preferences.usesPad });
mapElement.onpointerdown = (event) => {
  if (!isPadEnabled(getState()) || event.button !== 0 || getState().padPosition) return;
  mapElement.setPointerCapture(event.pointerId);
  startStroke(getPointerPosition(mapElement, event));
};
mapElement.onpointermove = (event) => {
  if (mapElement.hasPointerCapture(event.pointerId)) {
    moveStroke(getPointerPosition(mapElement, event));
  }
};
mapElement.onlostpointercapture = endStroke;
