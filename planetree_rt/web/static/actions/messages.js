// Errors, and the notices that the server prints on its terminal.
import { getState, updateState } from "../store.js";

const ERROR_DISPLAY_MS = 10_000;
const NOTICE_DISPLAY_MS = 30_000;

let errorTimer;

export function showError(errorMessage) {
  clearTimeout(errorTimer);
  errorTimer = setTimeout(dismissError, ERROR_DISPLAY_MS);
  updateState({ errorMessage });
}

export function dismissError() {
  if (getState().errorMessage !== null) updateState({ errorMessage: null });
}

/**
 * Returns the notices to display after `frame`. `previousFrame` is null after connecting.
 * `isModelChanged` means that the watched model has a new tree or step, which outdates its notices.
 */
export function reduceNotices(notices, previousFrame, frame, isModelChanged) {
  const time = performance.now();
  const currentNotices = notices.filter(
    (notice) =>
      previousFrame &&
      time - notice.time < NOTICE_DISPLAY_MS &&
      !(isModelChanged && notice.modelName === frame.watched_model),
  );
  const newNotices = findAppendedItems(previousFrame?.notices ?? [], frame.notices)
    .map((text) => ({ text, modelName: findModelName(text, frame.model_names), time }))
    // A model may have changed since a notice that precedes the connection.
    .filter(({ modelName }) => previousFrame || modelName === null);
  return [...currentNotices, ...newNotices];
}

/** Returns the items that were appended to the bounded queue `previous` to give `current`. */
function findAppendedItems(previous, current) {
  let overlap = Math.min(previous.length, current.length);
  while (overlap && previous.slice(-overlap).some((item, index) => item !== current[index])) {
    overlap--;
  }
  return current.slice(overlap);
}

/** Returns the model that `text` begins with, as an OSC address, a name or a file, or null. */
function findModelName(text, modelNames) {
  const subject = text.split(": ")[0];
  const fileStem = subject.match(/([^/\\]+)\.\w+(?:$| )/)?.[1];
  const servedName = modelNames.find((name) => name === subject || name === fileStem);
  return subject.match(/^\/planetree\/([^/]+)\//)?.[1] ?? servedName ?? null;
}
