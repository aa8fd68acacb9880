// Colours for a regression output. A level is an index into HEAT_COLOURS, or -1 for no value.
import { HEAT_COLOURS, NEUTRAL_COLOUR } from "/static/constants.js";

const HEAT_MAP_OPACITY = 0.75;

export const getHeatColour = (level) => HEAT_COLOURS[level] ?? NEUTRAL_COLOUR;

/** Fills the canvas with `rows` of levels, the first at the bottom, and interpolates them. */
export function drawHeatMap(context, rows, width, height) {
  const image = new OffscreenCanvas(rows[0].length, rows.length);
  const imageContext = image.getContext("2d");
  rows.toReversed().forEach((row, y) =>
    row.forEach((level, x) => {
      imageContext.fillStyle = getHeatColour(level);
      imageContext.fillRect(x, y, 1, 1);
    }),
  );
  context.globalAlpha = HEAT_MAP_OPACITY;
  context.drawImage(image, 0, 0, width, height);
  context.globalAlpha = 1;
}
