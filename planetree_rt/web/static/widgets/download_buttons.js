// Buttons that export a tree as a buffer or as SuperCollider code.
import { showError } from "../actions/messages.js";
import { createElement, getElement } from "../dom.js";

const OBJECT_URL_LIFETIME_MS = 60_000;

/** `fetchTree(format)` resolves to a response; `getFileStem()` returns the saved file's stem. */
export function addDownloadButtons(container, fetchTree, getFileStem) {
  async function saveFile(format) {
    const href = URL.createObjectURL(await (await fetchTree(format)).blob());
    createElement("a", { href, download: `${getFileStem()}.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
  }
  const handlers = {
    "Code to paste": async () => showCodeDialog(await (await fetchTree("scd")).text()),
    "Code (.scd)": () => saveFile("scd"),
    "Buffer (.wav)": () => saveFile("wav"),
  };
  for (const [caption, handleClick] of Object.entries(handlers)) {
    const button = createElement("button", {}, caption);
    button.onclick = () => handleClick().catch((error) => showError(error.message));
    container.append(button);
  }
}

function showCodeDialog(code) {
  const dialog = getElement("code-dialog");
  const textArea = dialog.querySelector("textarea");
  textArea.value = code;
  dialog.showModal();
  textArea.select();
  textArea.scrollTop = 0;
  // The clipboard API needs a secure context, which plain HTTP from another machine is not.
  getElement("copy-code").hidden = !navigator.clipboard;
  getElement("copy-code").onclick = () => navigator.clipboard.writeText(code);
}
