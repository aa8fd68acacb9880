// Checks of names as they are entered. Each returns a message, or "" for a valid name.
import { MAX_LABEL_BYTES, UNKNOWN_LABEL } from "/static/constants.js";

export function validateLabel(label) {
  if (label === UNKNOWN_LABEL) {
    return `"${UNKNOWN_LABEL}" is the label of a result with low confidence. Choose another name.`;
  }
  const byteCount = new TextEncoder().encode(label).length;
  return byteCount > MAX_LABEL_BYTES
    ? `This name has ${byteCount} bytes; the limit is ${MAX_LABEL_BYTES} bytes. Shorten it.`
    : "";
}
