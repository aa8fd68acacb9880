// The entry point: renders every panel from the state in store.js.
import { connectToServer } from "./actions/frames.js";
import { renderKindPanels } from "./kinds/index.js";
import { renderExportPanel } from "./panels/export.js";
import { renderInputPanel } from "./panels/input.js";
import { renderMapPanel } from "./panels/map.js";
import { renderMessages } from "./panels/messages.js";
import { renderPlayground } from "./panels/playground.js";
import { renderShell } from "./panels/shell.js";
import { renderTakesPanel } from "./panels/takes.js";
import { renderTreePanel } from "./panels/tree.js";
import { getModelStatus, hasSelectedModel } from "./selectors.js";
import { setRenderer } from "./store.js";

setRenderer((state) => {
  renderShell(state);
  renderMessages(state);
  renderPlayground(state);
  if (!state.frame || !hasSelectedModel(state)) return;
  const model = getModelStatus(state);
  renderKindPanels(state, model); // first, because it determines the size of the other panels
  renderInputPanel(state, model);
  renderMapPanel(state, model);
  renderTreePanel(state, model);
  renderTakesPanel(state, model);
  renderExportPanel(state);
});
connectToServer();
