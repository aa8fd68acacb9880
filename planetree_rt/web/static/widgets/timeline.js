// Drawing shared by the scrolling displays of the Sound check and Gestures panels.
import { abbreviateLabels } from "../format.js";
import { getColour, getResultLabel } from "./markers.js";

const MAX_LABEL_LENGTH = 14;
const LINE_HEIGHT_PX = 15;
const LABEL_LANE_COUNT = 3;

export const LABEL_AREA_HEIGHT_PX = LABEL_LANE_COUNT * LINE_HEIGHT_PX + 4;

/** Draws a vertical line at each event's `x`, with the labels of its `results` where they fit. */
export function drawEventMarkers(context, events, classLabels, width, height) {
  const texts = abbreviateLabels(classLabels, MAX_LABEL_LENGTH);
  const laneStarts = Array(LABEL_LANE_COUNT).fill(Infinity); // the leftmost occupied x of each
  Object.assign(context, { font: "600 13px system-ui, sans-serif", textBaseline: "top" });
  // Newest first, so that the newest labels are drawn if they do not all fit.
  for (const { x, results } of events.toReversed()) {
    const labels = results.map(getResultLabel);
    context.fillStyle = getColour(labels[0]?.style_index ?? -1);
    context.fillRect(x - 1, LABEL_AREA_HEIGHT_PX, 2, height);
    for (const { text, style_index: styleIndex } of labels) {
      const shortText = texts.get(text) ?? text;
      const textWidth = context.measureText(shortText).width;
      const left = Math.min(x - textWidth / 2, width - textWidth);
      const lane = laneStarts.findLastIndex((start) => left + textWidth + 4 < start);
      if (lane < 0) continue;
      laneStarts[lane] = left;
      context.fillStyle = getColour(styleIndex);
      context.fillText(shortText, left, 3 + lane * LINE_HEIGHT_PX);
    }
  }
}
