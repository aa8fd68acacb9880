// A tree diagram that highlights the active path. Node p has child 2p above and 2p + 1 below.
import { clampValue, createSvgElement } from "../dom.js";
import { abbreviateLabels, formatCount } from "../format.js";
import { createMarkerPolygon } from "./markers.js";

const CHARACTER_WIDTH_PX = 8.5;
const MAX_LABEL_WIDTH_FRACTION = 0.5;
const TARGET_HEIGHT_PX = 420;
const MIN_ROW_HEIGHT_PX = 17;
const MAX_ROW_HEIGHT_PX = 44;
const ROOT_X_PX = 12;
const ROOT_EDGE_X_PX = 3;
const MARKER_RADIUS_PX = 6;
const LABEL_OFFSET_PX = 20;
const MARKER_AND_COUNT_WIDTH_PX = 66;

const getParentPath = (path) => Math.floor(path / 2);

/** Returns the paths of the nodes from the root to `path`, inclusive. */
export const listPathsFromRoot = (path) =>
  path >= 1 ? [...listPathsFromRoot(getParentPath(path)), path] : [];

export class TreeView {
  #container;
  #nodes = [];
  #shapesByPath = new Map(); // each node's incoming edge, as SVG path data, and its leaf row
  #activeEdges = createSvgElement("path", { class: "active-edges" });
  #activePath = null;
  #width = 0;

  constructor(container) {
    this.#container = container;
    new ResizeObserver(() => {
      if (container.clientWidth !== this.#width) this.setNodes(this.#nodes);
    }).observe(container);
  }

  setNodes(nodes) {
    this.#nodes = nodes;
    this.#shapesByPath.clear();
    const width = (this.#width = this.#container.clientWidth);
    const leaves = nodes.filter((node) => node.label);
    if (!leaves.length || !width) {
      this.#container.replaceChildren();
      return;
    }
    const rowHeight = clampValue(
      TARGET_HEIGHT_PX / leaves.length,
      MIN_ROW_HEIGHT_PX,
      MAX_ROW_HEIGHT_PX,
    );
    const labelLength = Math.min(
      Math.max(...leaves.map((leaf) => leaf.label.text.length)),
      Math.floor((MAX_LABEL_WIDTH_FRACTION * width) / CHARACTER_WIDTH_PX),
    );
    const texts = abbreviateLabels(
      leaves.map((leaf) => leaf.label.text),
      labelLength,
    );
    const leafX = width - MARKER_AND_COUNT_WIDTH_PX - labelLength * CHARACTER_WIDTH_PX;
    const levelWidth = (leafX - ROOT_X_PX) / Math.max(...leaves.map((leaf) => leaf.level));
    const getPosition = ({ level, row, label }) => [
      label ? leafX : ROOT_X_PX + level * levelWidth,
      (row + 0.5) * rowHeight,
    ];
    const nodesByPath = new Map(nodes.map((node) => [node.path, node]));
    for (const node of nodes) {
      const [x, y] = getPosition(node);
      const parent = nodesByPath.get(getParentPath(node.path));
      this.#shapesByPath.set(node.path, {
        edge: parent ? `M${getPosition(parent)}V${y}H${x}` : `M${ROOT_EDGE_X_PX},${y}H${x}`,
        leafRow: node.label && createLeafRow(node, x, y, width, texts.get(node.label.text)),
      });
    }
    const shapes = [...this.#shapesByPath.values()];
    const edges = createSvgElement("path", { class: "edges", d: joinEdges(shapes) });
    const leafRows = shapes.flatMap(({ leafRow }) => leafRow ?? []);
    const height = leaves.length * rowHeight;
    this.#container.replaceChildren(
      createSvgElement("svg", { height }, edges, this.#activeEdges, ...leafRows),
    );
    this.#highlightActivePath();
  }

  setActivePath(path) {
    if (path === this.#activePath) return;
    this.#activePath = path;
    this.#highlightActivePath();
  }

  #highlightActivePath() {
    const paths = listPathsFromRoot(this.#activePath);
    const shapes = paths.flatMap((path) => this.#shapesByPath.get(path) ?? []);
    this.#activeEdges.setAttribute("d", joinEdges(shapes));
    this.#container.querySelector(".active")?.classList.remove("active");
    shapes.at(-1)?.leafRow?.classList.add("active");
  }
}

const joinEdges = (shapes) => shapes.map(({ edge }) => edge).join("");

function createLeafRow({ path, label, example_count: exampleCount }, x, y, width, text) {
  const tooltip = `${label.text}: path ${path}, reached by ${formatCount(exampleCount, "example")}`;
  const transform = `translate(${x + MARKER_RADIUS_PX} ${y})`;
  return createSvgElement(
    "g",
    {},
    createSvgElement("title", {}, tooltip),
    createMarkerPolygon(label.style_index, MARKER_RADIUS_PX, { transform }),
    createSvgElement("text", { class: "leaf-label", x: x + LABEL_OFFSET_PX, y }, text),
    createSvgElement("text", { x: width - 2, y, "text-anchor": "end" }, exampleCount || ""),
  );
}
