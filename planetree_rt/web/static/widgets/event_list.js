// A list of recent results, each with a meter.
import { createElement, memoizeByValue, setMeter } from "../dom.js";
import { formatPercent } from "../format.js";
import { createStyledLabel, getColour, getResultLabel } from "./markers.js";

const MAX_ROW_COUNT = 5;

/** Returns a function that renders results in `list`. `field` names a fraction from 0 to 1. */
export function createEventListRenderer(list, field) {
  function createRow(result) {
    const label = getResultLabel(result);
    const bar = createElement("div");
    bar.style.setProperty("--class-colour", getColour(label.style_index));
    setMeter(bar, result[field] ?? 0);
    const meter = createElement("div", { class: "meter" }, bar);
    const value = createElement("small", { title: field }, formatPercent(result[field] ?? 0));
    return createElement("li", {}, createStyledLabel(label), meter, value);
  }
  return memoizeByValue((results) =>
    list.replaceChildren(...results.slice(0, MAX_ROW_COUNT).map(createRow)),
  );
}
