// A map on two canvases: a scene layer, drawn once per scene, and an overlay for live updates.
// Positions are fractions of the width and height, measured from the bottom left.
// A regression scene adds `heat_map` and `points.levels`, and may add `curves`; see heat_map.js.
import { clampValue, createElement, resetCanvas } from "../dom.js";
import { abbreviateLabels } from "../format.js";
import { drawHeatMap, getHeatColour } from "./heat_map.js";
import { getColour, getMarkerVertices } from "./markers.js";

const TRAIL_LENGTH = 14;
const MAX_TRAIL_OPACITY = 0.7;
const POINTS_PER_FRAME = 2500; // a dense map is drawn over several frames, to avoid blocking
const MIN_MARKER_RADIUS_PX = 1.3;
const MAX_MARKER_RADIUS_PX = 6;
const SPACING_PER_MARKER_RADIUS = 9; // the mean spacing of points, in marker radii
const CURSOR_RADIUS_PX = 11;
const CURSOR_MARGIN = 0.015; // a position outside the map is drawn this far inside its edge
const HIGHLIGHT_RADIUS_PX = 13;
const MAX_ANNOTATION_LENGTH = 18;
const ACTIVE_CELL_COLOUR = "#ffd479";
const SPLIT_LINE_COLOUR = "#aab2c0";
const POINT_OUTLINE = { strokeStyle: "#eceef2", lineWidth: 0.75 };
const CELL_ALPHA_HEX = "24";

export class MapView {
  #sceneCanvas = createElement("canvas");
  #overlayCanvas = createElement("canvas");
  #scene = null;
  #trail = []; // recent cursor positions, oldest first
  #activePath = null;
  #highlights = [];
  #drawCount = 0; // a newer scene drawing cancels an unfinished one

  constructor(container) {
    container.append(this.#sceneCanvas, this.#overlayCanvas);
    new ResizeObserver(() => this.setScene(this.#scene)).observe(container);
  }

  setScene(scene) {
    this.#scene = scene;
    this.#trail = this.#trail.slice(-1);
    this.#drawScene();
    this.#drawOverlay();
  }

  /** Moves the cursor to `position`, and outlines the cell of `path`. Either may be null. */
  setCursor(position, path) {
    const isSamePosition = String(position) === String(this.#trail.at(-1) ?? null);
    if (isSamePosition && path === this.#activePath) return;
    this.#trail = position ? [...this.#trail.slice(1 - TRAIL_LENGTH), position] : [];
    this.#activePath = path;
    this.#drawOverlay();
  }

  /** Draws a circle around each of `positions`. */
  setHighlights(positions) {
    if (positions === this.#highlights) return;
    this.#highlights = positions;
    this.#overlayCanvas.dataset.highlightCount = positions.length;
    this.#drawOverlay();
  }

  async #drawScene() {
    const drawNumber = ++this.#drawCount;
    const { clientWidth: width, clientHeight: height } = this.#sceneCanvas;
    if (!this.#scene || !width) {
      resetCanvas(this.#sceneCanvas);
      delete this.#sceneCanvas.dataset.pointCount;
      return;
    }
    const { cells, split_lines: splitLines, points, annotations } = this.#scene;
    const buffer = new OffscreenCanvas(width * devicePixelRatio, height * devicePixelRatio);
    const context = buffer.getContext("2d", { willReadFrequently: true });
    context.scale(devicePixelRatio, devicePixelRatio);
    const toPixels = createPixelTransform(width, height);
    if (this.#scene.heat_map) drawHeatMap(context, this.#scene.heat_map, width, height);
    for (const { vertices, style_index: styleIndex } of this.#scene.curves ?? []) {
      strokePolyline(context, vertices.map(toPixels), getColour(styleIndex), 1.5);
    }
    for (const cell of cells) {
      const colour = getColour(cell.style_index) + CELL_ALPHA_HEX;
      fillPolygon(context, cell.vertices.map(toPixels), colour);
    }
    for (const { path, endpoints } of splitLines) {
      const level = Math.floor(Math.log2(path));
      const lineWidth = Math.max(0.6, 2 - 0.35 * level);
      strokePolyline(context, endpoints.map(toPixels), SPLIT_LINE_COLOUR, lineWidth);
    }

    const pointCount = points.classes.length;
    const spacing = Math.sqrt((width * height) / (pointCount + 1));
    const radius = clampValue(
      spacing / SPACING_PER_MARKER_RADIUS,
      MIN_MARKER_RADIUS_PX,
      MAX_MARKER_RADIUS_PX,
    );
    const markers = new Map(
      [...new Set(points.classes)].map((index) => [index, getMarkerVertices(index, radius)]),
    );
    for (let row = 0; row < pointCount; row++) {
      const classIndex = points.classes[row];
      const [x, y] = toPixels([points.x[row], points.y[row]]);
      const colour = points.levels ? getHeatColour(points.levels[row]) : getColour(classIndex);
      fillPolygon(context, markers.get(classIndex), colour, x, y);
      if (points.levels) Object.assign(context, POINT_OUTLINE).stroke();
      if ((row + 1) % POINTS_PER_FRAME === 0) {
        context.getImageData(0, 0, 1, 1); // forces rasterisation, which is otherwise deferred
        await new Promise(requestAnimationFrame);
        if (drawNumber !== this.#drawCount) return;
      }
    }
    const texts = abbreviateLabels(
      annotations.map(({ text }) => text),
      MAX_ANNOTATION_LENGTH,
    );
    for (const { text, position } of annotations) {
      drawAnnotation(context, texts.get(text), toPixels(position), width, height);
    }
    resetCanvas(this.#sceneCanvas).context.drawImage(buffer, 0, 0, width, height);
    this.#sceneCanvas.dataset.pointCount = pointCount; // signals completion to tests
  }

  #drawOverlay() {
    const { context, width, height } = resetCanvas(this.#overlayCanvas);
    const toPixels = createPixelTransform(width, height);
    const cell = this.#scene?.cells.find(({ path }) => path === this.#activePath);
    if (cell) {
      const outline = [...cell.vertices, cell.vertices[0]].map(toPixels);
      strokePolyline(context, outline, ACTIVE_CELL_COLOUR, 2.5);
    }
    for (const position of this.#highlights) {
      strokeCircle(context, toPixels(position), HIGHLIGHT_RADIUS_PX, "#fff", 2.5);
    }
    if (!this.#trail.length) return;
    const trail = this.#trail.map((position) =>
      toPixels(position.map((value) => clampValue(value, CURSOR_MARGIN, 1 - CURSOR_MARGIN))),
    );
    trail.slice(0, -1).forEach((centre, index) => {
      context.globalAlpha = (MAX_TRAIL_OPACITY * (index + 1)) / trail.length;
      strokeCircle(context, centre, 2, "#fff", 3);
    });
    context.globalAlpha = 1;
    const isOutOfBounds = this.#trail.at(-1).some((value) => value < 0 || value > 1);
    drawCursor(context, trail.at(-1), isOutOfBounds);
  }
}

function createPixelTransform(width, height) {
  return ([x, y]) => [x * width, (1 - y) * height];
}

function tracePath(context, vertices, xOffset = 0, yOffset = 0) {
  context.beginPath();
  for (const vertex of vertices) context.lineTo(xOffset + vertex[0], yOffset + vertex[1]);
}

function fillPolygon(context, vertices, fillStyle, xOffset = 0, yOffset = 0) {
  tracePath(context, vertices, xOffset, yOffset);
  context.closePath();
  context.fillStyle = fillStyle;
  context.fill();
}

function strokePolyline(context, vertices, strokeStyle, lineWidth) {
  tracePath(context, vertices);
  Object.assign(context, { strokeStyle, lineWidth }).stroke();
}

function strokeCircle(context, [x, y], radius, strokeStyle, lineWidth) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(context, { strokeStyle, lineWidth }).stroke();
}

function drawCursor(context, centre, isOutOfBounds) {
  strokeCircle(context, centre, CURSOR_RADIUS_PX, "#000", 8);
  context.setLineDash(isOutOfBounds ? [4, 4] : []);
  strokeCircle(context, centre, CURSOR_RADIUS_PX, "#fff", 3.5);
  context.setLineDash([]);
  if (!isOutOfBounds) strokeCircle(context, centre, 1.5, "#fff", 3);
}

function drawAnnotation(context, text, [x, y], width, height) {
  Object.assign(context, {
    font: "700 15px system-ui, sans-serif",
    textAlign: "center",
    textBaseline: "middle",
    strokeStyle: "#050608",
    fillStyle: "#eceef2",
    lineWidth: 5,
    lineJoin: "round",
  });
  const xMargin = context.measureText(text).width / 2 + 4;
  const yMargin = 12;
  const centre = [
    clampValue(x, xMargin, width - xMargin),
    clampValue(y, yMargin, height - yMargin),
  ];
  context.strokeText(text, ...centre);
  context.fillText(text, ...centre);
}
