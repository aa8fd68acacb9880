// JSON values in localStorage, which a browser may disable. The page then works without them.

export function loadValue(key) {
  try {
    return JSON.parse(localStorage.getItem(`planetree:${key}`));
  } catch {
    return null;
  }
}

export function saveValue(key, value) {
  try {
    localStorage.setItem(`planetree:${key}`, JSON.stringify(value));
  } catch (error) {
    console.warn(`Cannot save ${key}: ${error.message}`);
  }
}
