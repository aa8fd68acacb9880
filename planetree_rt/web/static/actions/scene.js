// Fetches the selected model's scene when its version changes.
import { fetchFromServer } from "../connection.js";
import { getServedModelStatus, isPadEnabled } from "../selectors.js";
import { getState, updateState } from "../store.js";
import { showError } from "./messages.js";

// A stream of `add` messages changes the version continuously, so scene requests are throttled
// in proportion to their duration.
const MIN_DELAY_MS = 200;
const MAX_DELAY_MS = 2000;
const DELAY_FACTOR = 3;

let requestedKey = null;
let isRequestBlocked = false;

export function invalidateScene() {
  requestedKey = null;
}

export async function refreshScene() {
  const state = getState();
  const model = getServedModelStatus(state);
  if (!model || state.connectionError) return;
  const query = { model: model.name, ...(isPadEnabled(state) && { pad: "" }) };
  const key = JSON.stringify([model.version, query]);
  if (isRequestBlocked || key === requestedKey) return;
  isRequestBlocked = true;
  requestedKey = key;
  const startTime = performance.now();
  try {
    const scene = await (await fetchFromServer("/scene", query)).json();
    if (key === requestedKey) updateState({ scene, highlightedPositions: [] });
  } catch (error) {
    if (key === requestedKey) showError(error.message);
  }
  const delayMs = MIN_DELAY_MS + DELAY_FACTOR * (performance.now() - startTime);
  setTimeout(
    () => {
      isRequestBlocked = false;
      refreshScene();
    },
    Math.min(MAX_DELAY_MS, delayMs),
  );
}
