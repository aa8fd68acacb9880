// The colour and marker of a style index. The constants come from Python, so that plots match.
import { COLOURS, MARKER_SHAPES, NEUTRAL_COLOUR, NEUTRAL_STYLE } from "/static/constants.js";
import { createElement, createSvgElement } from "../dom.js";

export const getColour = (styleIndex) =>
  styleIndex === NEUTRAL_STYLE ? NEUTRAL_COLOUR : COLOURS[styleIndex % COLOURS.length];

/** Returns vertices about the origin, with y downward. The neutral style is a circle. */
export function getMarkerVertices(styleIndex, radius) {
  const shape = MARKER_SHAPES[Math.max(styleIndex, 0) % MARKER_SHAPES.length];
  return shape.map(([x, y]) => [x * radius, -y * radius]);
}

export function createMarkerPolygon(styleIndex, radius, attributes = {}) {
  const colour = getColour(styleIndex);
  const paint = styleIndex === NEUTRAL_STYLE ? { fill: "none", stroke: colour } : { fill: colour };
  const points = getMarkerVertices(styleIndex, radius).join(" ");
  return createSvgElement("polygon", { points, ...paint, ...attributes });
}

export const createMarkerIcon = (styleIndex) =>
  createSvgElement(
    "svg",
    { class: "marker", viewBox: "-8 -8 16 16", "aria-hidden": true },
    createMarkerPolygon(styleIndex, 5.5),
  );

export const createStyledLabel = ({ text, style_index: styleIndex }, displayedText = text) =>
  createElement(
    "span",
    { class: "styled-label", title: text },
    createMarkerIcon(styleIndex),
    createElement("bdi", {}, displayedText),
  );

/** Returns the styled label of a result. One with no class has the number 0, and so no style. */
export const getResultLabel = ({ label, class_number: classNumber }) => ({
  text: label,
  style_index: classNumber - 1,
});
