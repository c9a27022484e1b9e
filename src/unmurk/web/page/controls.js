// The options of restoring, and the labels of their sliders.

import { $ } from "./dom.js";

const percent = (value) => `${Math.round(100 * value)}%`;
const stops = (value) => `${value > 0 ? "+" : ""}${value} EV`;
const LABELS = { strength: percent, exposure: stops, denoise: percent };

const form = $("options");

/** The options, as the API takes them. A slider at its default is left out. */
export function query() {
  const isChanged = ([name, value]) => !(name in LABELS) || value !== $(name).defaultValue;
  return Object.fromEntries([...new FormData(form)].filter(isChanged));
}

function label() {
  for (const [name, words] of Object.entries(LABELS)) {
    form.querySelector(`output[for=${name}]`).value = words($(name).valueAsNumber);
  }
}

form.oninput = label;
addEventListener("pageshow", label);
