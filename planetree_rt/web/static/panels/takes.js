// The Takes panel: the takes of each class with their previews, and the commands that edit them.
import { sendEdit } from "../actions/commands.js";
import { showError } from "../actions/messages.js";
import { buildUrl } from "../connection.js";
import {
  createButton,
  createElement,
  createListRenderer,
  getElement,
  memoizeByIdentity,
  setText,
} from "../dom.js";
import { formatCount, formatNumber } from "../format.js";
import { guardDoubleClick } from "../input_guards.js";
import { getClassLabels, isSceneLoading, isTeachable } from "../selectors.js";
import { getState, updateState } from "../store.js";
import { openLabelDialog } from "../widgets/label_dialog.js";
import { createStyledLabel } from "../widgets/markers.js";

const COLLAPSED_TAKE_COUNT = 8;

const player = new Audio();
const renderGroups = createListRenderer(
  getElement("take-groups"),
  ({ modelName, label }) => JSON.stringify([modelName, label]),
  createGroup,
);

export function renderTakesPanel(state, model) {
  const { scene, selectedModel, expandedLabels, playingTakeId } = state;
  getElement("takes-panel").classList.toggle("read-only", !isTeachable(state));
  getElement("model-controls").disabled = !state.frame.can_teach;
  const isEmpty = !isSceneLoading(state) && !scene?.take_groups.length;
  setText(getElement("takes-note"), isEmpty ? "Each recording is listed here." : "");
  getElement("clear-model").disabled = !model.example_counts.length && !scene?.take_groups.length;
  if (playingTakeId === null && !player.paused) player.pause();
  renderScene(scene, selectedModel, expandedLabels, playingTakeId);
}

const renderScene = memoizeByIdentity((scene, modelName, expandedLabels, playingTakeId) => {
  const groups = (scene?.take_groups ?? []).map((group) => {
    const isExpanded = expandedLabels.includes(group.label?.text);
    const takes = (isExpanded ? group.takes : group.takes.slice(0, COLLAPSED_TAKE_COUNT)).map(
      (take) => ({ ...take, modelName, label: group.label, isPlaying: take.id === playingTakeId }),
    );
    return { ...group, modelName, takes, hiddenCount: group.takes.length - takes.length };
  });
  renderGroups(groups);
});

/** `label` is null for the takes of a regression model. */
function createGroup({ label }) {
  const count = createElement("span", { class: "hint" });
  const header = createElement("div", { class: "row" }, count);
  if (label) {
    header.prepend(createStyledLabel(label));
    const handleClick = () => renameClass(label.text);
    header.append(createButton("Rename", `Rename ${label.text}`, handleClick, "borderless edit"));
  }
  const list = createElement("ol");
  const getTakeKey = (take) => `${take.id} ${take.example_count}`;
  const renderTakes = createListRenderer(list, getTakeKey, createTake);
  const expandButton = createButton("Show earlier takes", "Show earlier takes", () =>
    updateState({ expandedLabels: [...getState().expandedLabels, label?.text] }),
  );
  function renderRow({ takes, take_count: takeCount, hiddenCount }) {
    const isTruncated = !hiddenCount && takes.length < takeCount;
    const prefix = isTruncated ? `the last ${takes.length.toLocaleString("en")} of ` : "";
    setText(count, prefix + formatCount(takeCount, "take"));
    expandButton.hidden = !hiddenCount;
    renderTakes(takes);
  }
  return { element: createElement("li", {}, header, list, expandButton), renderRow };
}

function createTake(take) {
  const { id, modelName, label, targets, has_audio: hasAudio } = take;
  const name = `take ${id}`;
  const size = formatCount(take.example_count, "example");
  const query = { model: modelName, id, size: take.example_count };
  const preview = createElement("img", {
    loading: "lazy",
    alt: `${hasAudio ? "Waveform" : "Trace"} of ${name}`,
    src: buildUrl("/take-preview", query),
  });
  const targetText = targets ? ` → ${targets.map(formatTarget).join(", ")}` : "";
  const caption = createElement("span", { class: "hint" }, `#${id}, ${size}${targetText}`);
  const playButton = createButton("Play", `Play ${name}`, () => togglePlayback(query));
  const description = label ? `${name} of ${label.text}` : name;
  const handleDelete = guardDoubleClick(() =>
    sendEdit(`Deleted ${description}: ${size}.`, "delete-take", id),
  );
  const buttons = [
    hasAudio && playButton,
    label && createButton("Relabel", `Relabel ${name}`, () => relabelTake(take), "borderless edit"),
    createButton("Delete", `Delete ${name}`, handleDelete, "borderless edit"),
  ].filter(Boolean);
  const element = createElement("li", {}, createElement("div", {}, preview, caption), ...buttons);
  const renderRow = ({ isPlaying }) => setText(playButton, isPlaying ? "Stop" : "Play");
  return { element, renderRow };
}

const formatTarget = (value) => (value === null ? "none" : formatNumber(value, 3));

function togglePlayback(query) {
  const isPlaying = getState().playingTakeId === query.id;
  updateState({ playingTakeId: isPlaying ? null : query.id });
  if (isPlaying) return;
  player.src = buildUrl("/take-audio", query);
  player.play().catch((error) => {
    if (error.name === "AbortError") return; // stopped before it started
    updateState({ playingTakeId: null });
    showError(`Cannot play take ${query.id}: ${error.message}`);
  });
}

function renameClass(oldLabel) {
  const hint = "The name of another class merges the two.";
  openLabelDialog({ title: `Rename ${oldLabel}`, hint, value: oldLabel }, (newLabel) => {
    if (newLabel === oldLabel) return;
    sendEdit(`Renamed ${oldLabel} to ${newLabel}.`, "rename", oldLabel, newLabel);
  });
}

function relabelTake({ id, label }) {
  const choices = getClassLabels(getState()).filter((other) => other !== label.text);
  openLabelDialog({ title: `Relabel take ${id} of ${label.text}`, choices }, (newLabel) =>
    sendEdit(`Moved take ${id} from ${label.text} to ${newLabel}.`, "relabel-take", id, newLabel),
  );
}

player.onended = () => updateState({ playingTakeId: null });
getElement("clear-model").onclick = guardDoubleClick(() =>
  sendEdit(`Cleared all takes of ${getState().selectedModel}.`, "clear"),
);
getElement("delete-model").onclick = guardDoubleClick(() =>
  sendEdit(`Deleted the model ${getState().selectedModel}.`, "delete"),
);
