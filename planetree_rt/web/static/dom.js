// DOM helpers. Data enters the document only as text nodes and attributes, never as markup.

export const getElement = (id) => document.getElementById(id);

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const createElement = (tagName, attributes = {}, ...children) =>
  populateElement(document.createElement(tagName), attributes, children);

export const createSvgElement = (tagName, attributes = {}, ...children) =>
  populateElement(
    document.createElementNS("http://www.w3.org/2000/svg", tagName),
    attributes,
    children,
  );

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Sets the filled fraction of a meter's bar. */
export function setMeter(bar, fraction) {
  bar.style.transform = `scaleX(${clampValue(fraction, 0, 1)})`;
}

export const clampValue = (value, min, max) => Math.min(max, Math.max(min, value));

/** Returns whether `element` or an ancestor has the `hidden` attribute. */
export const isHidden = (element) => element.closest("[hidden]") !== null;

/** Wraps `render` so that it runs only if an argument's identity differs from the last call's. */
export function memoizeByIdentity(render) {
  let lastArguments;
  return (...args) => {
    if (lastArguments?.every((value, index) => value === args[index])) return;
    lastArguments = args;
    render(...args);
  };
}

/** Like `memoizeByIdentity`, but compares the arguments as JSON. */
export function memoizeByValue(render) {
  let lastKey;
  return (...args) => {
    const key = JSON.stringify(args);
    if (key === lastKey) return;
    lastKey = key;
    render(...args);
  };
}

/** Clears `canvas`. Returns its context, scaled to CSS pixels, and its size in those pixels. */
export function resetCanvas(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const pixelWidth = Math.round(width * devicePixelRatio);
  const pixelHeight = Math.round(height * devicePixelRatio);
  if (canvas.width !== pixelWidth || canvas.height !== pixelHeight) {
    canvas.width = pixelWidth;
    canvas.height = pixelHeight;
  }
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return { context, width, height };
}

/**
 * On each submission, passes the form's `text` field to `handleText` and clears it.
 * `validateText` returns the message for an invalid value, or "".
 */
export function addSubmitHandler(form, handleText, validateText = () => "") {
  const field = form.elements.text;
  field.oninput = () => field.setCustomValidity("");
  form.onreset = field.oninput;
  form.onsubmit = (event) => {
    event.preventDefault();
    const text = field.value.trim();
    field.setCustomValidity(validateText(text));
    if (!field.reportValidity()) {
      field.select(); // further typing replaces the value
      return;
    }
    form.reset();
    if (text) handleText(text);
  };
}

/** Sets a form control's value, unless the user is typing in it. */
export function setControlValue(control, value) {
  const isEditing = control.type === "number" && control === document.activeElement;
  if (!isEditing && control.value !== String(value)) control.value = value;
}

/**
 * Returns a function that renders items as the children of `container`. It reuses the row of each
 * key, which so keeps its focus. `createRow(item)` returns `{ element, renderRow(item) }`.
 */
export function createListRenderer(container, getKey, createRow) {
  let rowsByKey = new Map();
  return (items) => {
    const previousRows = rowsByKey;
    rowsByKey = new Map(
      items.map((item) => [getKey(item), previousRows.get(getKey(item)) ?? createRow(item)]),
    );
    for (const [key, { element }] of previousRows) if (!rowsByKey.has(key)) element.remove();
    items.forEach((item, index) => {
      const { element, renderRow } = rowsByKey.get(getKey(item));
      const occupant = container.children[index] ?? null;
      if (occupant !== element) container.insertBefore(element, occupant);
      renderRow?.(item);
    });
  };
}

export function createButton(caption, accessibleName, handleClick, className = "borderless") {
  const attributes = { type: "button", class: className, "aria-label": accessibleName };
  return Object.assign(createElement("button", attributes, caption), { onclick: handleClick });
}

/** Returns a pointer's position in fractions of `element`, measured from the bottom left. */
export function getPointerPosition(element, { clientX, clientY }) {
  const { left, bottom, width, height } = element.getBoundingClientRect();
  return [(clientX - left) / width, (bottom - clientY) / height].map((value) =>
    clampValue(value, 0, 1),
  );
}
