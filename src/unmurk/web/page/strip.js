// The row of files to pick from.

import { $, sizeOf } from "./dom.js";
import { verdict } from "./summary.js";
import { loadIfPlain, release } from "./viewable.js";

let tiles = new Map();

export function fill(items, onPick) {
  tiles = new Map(items.map((item) => [item, newTile(item, onPick)]));
  $("strip").replaceChildren(...tiles.values());
  $("strip").hidden = items.length < 2;
  mark(items[0]);
}

export function mark(selected) {
  for (const [item, tile] of tiles) tile.setAttribute("aria-current", item === selected);
}

export function update(item) {
  const { state, result, error } = item;
  const tile = tiles.get(item);
  const note = error?.message ?? (result ? result.warnings[0] ?? verdict(result) : state);
  tile.className = result?.warnings.length ? "warned" : state;
  tile.querySelector("small").textContent = note;
  tile.title = `${item.name}: ${note}`;
  if (result && tiles.size > 1) paintResult(item);
}

/** Draw an image or a video as the item's thumbnail. */
export function paint(item, media) {
  if (tiles.size < 2 || !tiles.has(item)) return;
  const canvas = tiles.get(item).querySelector("canvas");
  const { width, height } = sizeOf(media);
  const scale = Math.max(canvas.width / width, canvas.height / height);
  const [x, y] = [(canvas.width - width * scale) / 2, (canvas.height - height * scale) / 2];
  canvas.getContext("2d").drawImage(media, x, y, width * scale, height * scale);
}

/** A file that the server would have to convert gets its thumbnail only when it is picked. */
async function paintResult(item) {
  const media = await loadIfPlain(item.result.blob, Boolean(item.result.clip));
  if (media) paint(item, media);
  release(media);
}

function newTile(item, onPick) {
  const tile = $("tile").content.firstElementChild.cloneNode(true);
  tile.querySelector("span").textContent = item.name.split("/").pop();
  tile.onclick = () => onPick(item);
  return tile;
}

$("strip").onkeydown = ({ key, target }) => {
  const next = { ArrowLeft: target.previousSibling, ArrowRight: target.nextSibling }[key];
  next?.focus();
  next?.click();
};
