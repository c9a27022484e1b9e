// Which part of the picture is in view. One zoom and one position serve both sides.

import { $, clamp } from "./dom.js";

const MAX_ZOOM = 16;
const MIN_PIXELATED_ZOOM = 3;
const STEP = 1.5;

const figure = $("comparison");
let size = { width: 1, height: 1 };
/** Screen pixels for each pixel of the picture, or null to fit the picture to the view. */
let zoom = null;
/** The point of the picture that is in the middle of the view. */
let centre = { x: 0, y: 0 };

const fittingZoom = () =>
  devicePixelRatio * Math.min(figure.clientWidth / size.width, figure.clientHeight / size.height);
const currentZoom = () => zoom ?? fittingZoom();
const cssScale = () => currentZoom() / devicePixelRatio;

/** Whether some of the picture is out of view. */
export const isZoomed = () => currentZoom() > fittingZoom();

/** Take a picture's size. One of the same size as the last is shown at the same place. */
export function setSize(next) {
  if (next.width !== size.width || next.height !== size.height) zoom = null;
  size = next;
  draw();
}

export function fit() {
  zoom = null;
  draw();
}

/** Zoom while the picture stays put under `point`, in CSS pixels from the middle of the view. */
export function zoomTo(next, point = { x: 0, y: 0 }) {
  const before = cssScale();
  zoom = clamp(next, Math.min(1, fittingZoom()), Math.max(MAX_ZOOM, fittingZoom()));
  if (zoom === fittingZoom()) zoom = null;
  const shift = cssScale() / before - 1;
  panBy(-point.x * shift, -point.y * shift);
}

export const zoomBy = (factor, point) => zoomTo(currentZoom() * factor, point);

export const toggleZoom = (point) =>
  zoom === null ? zoomTo(Math.max(1, 2 * fittingZoom()), point) : fit();

export function panBy(x, y) {
  centre = { x: centre.x - x / cssScale(), y: centre.y - y / cssScale() };
  draw();
}

/** The part in view as [x, y, width, height], in the pixels of a picture of this size. */
export function visiblePart({ width, height }) {
  const span = (middle, view, own, wanted) =>
    [middle - view / cssScale() / 2, middle + view / cssScale() / 2]
      .map((edge) => Math.round(clamp(edge / own, 0, 1) * wanted));
  const [left, right] = span(centre.x, figure.clientWidth, size.width, width);
  const [top, bottom] = span(centre.y, figure.clientHeight, size.height, height);
  return [left, top, right - left, bottom - top];
}

function draw() {
  if (!figure.clientWidth) return;
  const scale = cssScale();
  const within = (middle, view, length) => {
    const margin = Math.min(view / scale, length) / 2;
    return clamp(middle, margin, length - margin);
  };
  centre = {
    x: within(centre.x, figure.clientWidth, size.width),
    y: within(centre.y, figure.clientHeight, size.height),
  };
  const box = {
    left: figure.clientWidth / 2 - centre.x * scale,
    top: figure.clientHeight / 2 - centre.y * scale,
    width: size.width * scale,
    height: size.height * scale,
  };
  for (const [name, value] of Object.entries(box)) {
    figure.style.setProperty(`--${name}`, `${value}px`);
  }
  figure.classList.toggle("zoomed", isZoomed());
  figure.classList.toggle("magnified", isZoomed() && currentZoom() >= MIN_PIXELATED_ZOOM);
  $("scale").value = `${Math.round(100 * currentZoom())}%`;
}

new ResizeObserver(draw).observe(figure);
$("fit").onclick = fit;
$("actual-size").onclick = () => zoomTo(1);
$("zoom-in").onclick = () => zoomBy(STEP);
$("zoom-out").onclick = () => zoomBy(1 / STEP);
