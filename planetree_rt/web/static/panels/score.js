// The held-out score, the confusion matrix and the doubtful examples.
import { sendEdit } from "../actions/commands.js";
import { createButton, createElement, getElement, memoizeByIdentity, setText } from "../dom.js";
import { abbreviateLabels } from "../format.js";
import { guardDoubleClick } from "../input_guards.js";
import { isSceneLoading } from "../selectors.js";
import { updateState } from "../store.js";
import { createStyledLabel } from "../widgets/markers.js";

const MAX_HEADER_LENGTH = 14;
const OUTDATED_NOTE = "Out of date: the examples have changed. Press Train.";

export function renderScore(state) {
  const { frame, scene } = state;
  const score = scene?.score;
  const isOutdated = Boolean(score && scene.needs_training);
  const isLoading = isSceneLoading(state);
  for (const id of ["score-panel", "doubtful-panel"]) {
    getElement(id).classList.toggle("outdated", isOutdated);
  }
  getElement("doubtful-panel").classList.toggle("read-only", !frame.can_teach);
  const scoreNote = isOutdated ? OUTDATED_NOTE : describeScore(score);
  const doubtfulNote = isOutdated ? OUTDATED_NOTE : describeDoubtfulExamples(score);
  setText(getElement("score-note"), isLoading ? "" : scoreNote);
  setText(getElement("doubtful-note"), isLoading ? "" : doubtfulNote);
  renderAccuracy(score);
  renderDoubtfulExamples(score);
}

const renderAccuracy = memoizeByIdentity((score) => {
  getElement("accuracy").textContent = score?.headline ?? "";
  const sections = score?.labels.length ? createConfusionSections(score) : [];
  getElement("confusion-matrix").replaceChildren(...sections);
});

const renderDoubtfulExamples = memoizeByIdentity((score) => {
  const examples = score?.doubtful_examples ?? [];
  const list = getElement("doubtful-list");
  const focusedIndex = [...list.children].findIndex((row) => row.contains(document.activeElement));
  list.replaceChildren(...examples.map(createDoubtfulRow));
  const focusedRow = list.children[Math.min(focusedIndex, examples.length - 1)];
  focusedRow?.lastChild.focus({ preventScroll: true });
});

function describeScore(score) {
  return score?.description ?? "None yet. A score follows training, given enough examples.";
}

function describeDoubtfulExamples(score) {
  if (!score) return "These come with the score.";
  return score.doubtful_examples.length
    ? "Likeliest mistake first. Press Locate to circle one on the map."
    : "None: no example seems mislabelled.";
}

/** Returns the table's head and body. */
function createConfusionSections({ labels, confusion_counts: counts }) {
  const texts = abbreviateLabels(
    labels.map(({ text }) => text),
    MAX_HEADER_LENGTH,
  );
  const createHeader = (scope, label) =>
    createElement("th", { scope }, createStyledLabel(label, texts.get(label.text)));
  const rows = counts.map((rowCounts, trueClass) => {
    const total = rowCounts.reduce((sum, count) => sum + count, 0);
    const cells = rowCounts.map((count, predictedClass) => {
      const cell = createElement("td", {}, count || "");
      cell.classList.toggle("misclassified", count > 0 && predictedClass !== trueClass);
      cell.style.setProperty("--row-fraction", count / (total || 1));
      return cell;
    });
    return createElement("tr", {}, createHeader("row", labels[trueClass]), ...cells);
  });
  const headerRow = createElement(
    "tr",
    {},
    createElement("td", {}, "predicted →\ntrue ↓"),
    ...labels.map((label) => createHeader("col", label)),
  );
  return [createElement("thead", {}, headerRow), createElement("tbody", {}, ...rows)];
}

function createDoubtfulRow({ id, name, label, predicted_label: predictedLabel, position }) {
  const description = createElement(
    "div",
    {},
    createStyledLabel(label),
    createElement("span", { class: "hint" }, " seems to be "),
    createStyledLabel(predictedLabel),
  );
  const highlightExample = () => updateState({ highlightedPositions: [position] });
  const locateButton = createButton("Locate", `Locate ${name}`, () => {
    highlightExample();
    getElement("map").scrollIntoView({ block: "nearest" });
  });
  const handleRemove = guardDoubleClick(() =>
    sendEdit(`Removed ${name} from ${label.text}.`, "remove", id),
  );
  const removeButton = createButton("Remove", `Remove ${name}`, handleRemove, "edit");
  const nameElement = createElement("bdi", { class: "hint" }, name);
  const row = createElement("li", {}, description, nameElement, locateButton, removeButton);
  row.onpointerenter = removeButton.onfocus = highlightExample;
  return row;
}
