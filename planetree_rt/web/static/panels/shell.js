// The parts that do not depend on a model: header, view selection and welcome view.
import { createModel, selectModel } from "../actions/models.js";
import { addSubmitHandler, createElement, getElement, memoizeByValue, setText } from "../dom.js";
import { hasSelectedModel } from "../selectors.js";
import { getState, NEW_MODEL_OPTION, updateState } from "../store.js";

export function renderShell(state) {
  const { frame, selectedModel, connectionError } = state;
  const hasModel = hasSelectedModel(state);
  const isLive = state.view === "live";
  getElement("show-live").setAttribute("aria-pressed", isLive);
  getElement("show-playground").setAttribute("aria-pressed", !isLive);
  getElement("playground-view").hidden = isLive;
  getElement("live-view").hidden = !(isLive && frame && hasModel);
  getElement("welcome-view").hidden = !(isLive && frame && !hasModel);
  getElement("live-view").inert = getElement("welcome-view").inert = connectionError !== null;
  document.body.classList.toggle("offline", connectionError !== null);
  document.body.classList.toggle("big-view", state.isBigView && isLive && hasModel);
  const connectionStatus = connectionError ?? (frame ? "Connected" : "Connecting…");
  setText(getElement("connection-status"), connectionStatus);
  if (!frame) return;

  renderLocation(hasModel ? selectedModel : null, isLive);
  const names = hasModel ? [...new Set([...frame.model_names, selectedModel])] : frame.model_names;
  renderModelSelector(names, selectedModel);
  setText(getElement("osc-port"), String(frame.osc_port));
  const directory = frame.show_directory;
  setText(getElement("show-directory"), directory ? `Teaching is saved in ${directory}` : "");
}

const renderLocation = memoizeByValue((model, isLive) => {
  const parameters = { ...(model !== null && { model }), ...(!isLive && { playground: 1 }) };
  history.replaceState(null, "", `#${new URLSearchParams(parameters)}`);
  document.title = model === null ? "planetree" : `${model} · planetree`;
});

const renderModelSelector = memoizeByValue((names, selectedModel) => {
  const selector = getElement("model-selector");
  selector.replaceChildren(
    ...names.map((name) => createElement("option", { value: name }, name)),
    createElement("option", { value: NEW_MODEL_OPTION }, "New model…"),
  );
  selector.value = selectedModel ?? NEW_MODEL_OPTION;
  selector.hidden = !names.length;
});

function validateModelName(name) {
  const isCaseVariant = (other) => other !== name && other.toLowerCase() === name.toLowerCase();
  const otherName = getState().frame.model_names.find(isCaseVariant);
  return otherName ? `This differs only in case from ${otherName}. Choose another name.` : "";
}

function handleModelName(name) {
  createModel(name);
  getElement("new-class").elements.text.focus();
}

getElement("show-live").onclick = () => updateState({ view: "live" });
getElement("show-playground").onclick = () => updateState({ view: "playground" });
getElement("model-selector").onchange = ({ target }) => {
  selectModel(target.value);
  updateState({ view: "live" });
};
addSubmitHandler(getElement("new-model"), handleModelName, validateModelName);
