// The mouse, fingers and keys on the picture: moving the divider, panning and zooming.

import { setSplit } from "./comparison.js";
import { $ } from "./dom.js";
import { isZoomed, panBy, toggleZoom, zoomBy } from "./zoom.js";

const WHEEL_PIXELS_TO_DOUBLE = 300;
const PIXELS_PER_WHEEL_LINE = 30;
const KEY_PIXELS = 60;
const DIRECTIONS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

const figure = $("comparison");
/** Where each pointer that is down was last. */
const pointers = new Map();
let movesDivider = false;

/** An event's place, from the middle of the view. */
function pointOf(event) {
  const { left, top, width, height } = figure.getBoundingClientRect();
  return { x: event.clientX - left - width / 2, y: event.clientY - top - height / 2 };
}

/** The middle of the first two pointers, and their distance. */
function grip() {
  const [a, b = a] = pointers.values();
  return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, spread: Math.hypot(a.x - b.x, a.y - b.y) };
}

figure.onpointerdown = (event) => {
  if (event.button) return;
  pointers.set(event.pointerId, pointOf(event));
  movesDivider = pointers.size === 1 && (event.target === $("divider") || !isZoomed());
  figure.setPointerCapture(event.pointerId);
};

figure.onpointermove = (event) => {
  if (!pointers.has(event.pointerId)) return;
  const from = grip();
  pointers.set(event.pointerId, pointOf(event));
  const to = grip();
  if (movesDivider) return setSplit(50 + (100 * to.x) / figure.clientWidth);
  if (from.spread && to.spread) zoomBy(to.spread / from.spread, from);
  panBy(to.x - from.x, to.y - from.y);
};

figure.onpointerup = figure.onpointercancel = (event) => pointers.delete(event.pointerId);
figure.ondblclick = (event) => toggleZoom(pointOf(event));

figure.onwheel = (event) => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? PIXELS_PER_WHEEL_LINE : 1);
  zoomBy(2 ** (-pixels / WHEEL_PIXELS_TO_DOUBLE), pointOf(event));
};

$("zoom").onkeydown = (event) => {
  if (!(event.key in DIRECTIONS)) return;
  event.preventDefault();
  panBy(...DIRECTIONS[event.key].map((sign) => sign * KEY_PIXELS));
};
