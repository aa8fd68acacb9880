// The messages that are visible in every view: running takes, the last edit and the last error.
import { dismissEditNotice, sendModelCommand } from "../actions/commands.js";
import { dismissError } from "../actions/messages.js";
import { stopTake } from "../actions/recording.js";
import {
  createButton,
  createElement,
  createListRenderer,
  getElement,
  memoizeByValue,
  setText,
} from "../dom.js";
import { guardDoubleClick } from "../input_guards.js";
import { getState } from "../store.js";

const MAX_SERVER_NOTICES = 3;

const renderRunningTakes = createListRenderer(
  getElement("running-takes"),
  (take) => JSON.stringify(take),
  createTakeRow,
);

export function renderMessages(state) {
  const { frame, errorMessage, editNotice, selectedModel } = state;
  setText(getElement("error-message"), errorMessage ?? "");
  getElement("error-message").hidden = errorMessage === null;
  getElement("edit-notice").hidden = editNotice === null;
  setText(getElement("edit-notice-text"), editNotice?.text ?? "");
  setText(getElement("reverse-edit"), editNotice?.reverseCommand === "redo" ? "Redo" : "Undo");
  getElement("running-takes").classList.toggle("read-only", !frame?.can_teach);
  renderRunningTakes(frame?.running_takes ?? []);
  renderServerNotices(
    state.serverNotices
      .filter(({ modelName }) => modelName === null || modelName === selectedModel)
      .slice(-MAX_SERVER_NOTICES)
      .map(({ text }) => text),
  );
}

function createTakeRow({ model, label }) {
  const text = createElement("span", {}, `● Recording ${label ?? "values"} in ${model}`);
  const button = createButton("Stop", `Stop recording in ${model}`, () => stopTake(model), "");
  return { element: createElement("li", { class: "message alert" }, text, button) };
}

const renderServerNotices = memoizeByValue((texts) => {
  getElement("notices").replaceChildren(...texts.map((text) => createElement("li", {}, text)));
});

getElement("error-message").onclick = dismissError;
getElement("dismiss-edit-notice").onclick = guardDoubleClick(dismissEditNotice);
getElement("reverse-edit").onclick = guardDoubleClick(() => {
  const { modelName, reverseCommand } = getState().editNotice;
  sendModelCommand(modelName, reverseCommand);
});
