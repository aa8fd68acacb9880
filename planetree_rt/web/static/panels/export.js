// The "For SuperCollider" panel of the live view.
import { fetchFromServer } from "../connection.js";
import { getElement, setText } from "../dom.js";
import { getModelKind, getServedModelStatus } from "../selectors.js";
import { getState } from "../store.js";
import { addDownloadButtons } from "../widgets/download_buttons.js";

const TREE_NOTE = "The same tree, for the stock PlaneTree UGen.";
const REGRESSION_NOTE = "Source code that computes the same outputs in sclang, with no server.";

export function renderExportPanel(state) {
  getElement("downloads").disabled = !state.scene?.summary;
  const isRegression = getModelKind(state) === "regression";
  setText(getElement("export-note"), isRegression ? REGRESSION_NOTE : TREE_NOTE);
  getElement("downloads").lastElementChild.hidden = isRegression; // a buffer holds no outputs
  getElement("audio-export-note").hidden = !getServedModelStatus(state)?.has_audio_input;
}

addDownloadButtons(
  getElement("downloads"),
  (format) => fetchFromServer("/download", { model: getState().selectedModel, format }),
  () => getState().selectedModel,
);
