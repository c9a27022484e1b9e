// The two sides of the picture, and the divider between them.

import { $, sizeOf } from "./dom.js";
import * as player from "./player.js";
import { release, viewable } from "./viewable.js";
import { setSize } from "./zoom.js";

/** The `item` and `result` on show, with their `before` and `after` elements; or null. */
export let shown = null;

/** Show an item's result. If it replaces another of the same item, a clip stays where it is. */
export async function show(item, task) {
  const { file, result } = item;
  const isSameItem = shown?.item === item;
  let before, after;
  try {
    after = await viewable(result.blob, Boolean(result.clip), task);
    before = isSameItem ? shown.before : await viewable(file, Boolean(result.clip), task, after);
    task.signal.throwIfAborted();
  } catch (error) {
    release(after);
    if (!isSameItem) release(before);
    throw error;
  }
  release(shown?.after);
  if (!isSameItem) {
    release(shown?.before);
    $("before").append(before);
  }
  $("after").append(after);
  // Boxes are drawn on the After side only, so it is uncovered for them.
  if (result.query.boxes !== shown?.result.query.boxes) setSplit(result.query.boxes ? 0 : 50);
  shown = { item, result, before, after };
  reveal();
  setSize(sizeOf(after));
  if (result.clip) player.attach([before, after], result.clip, isSameItem);
  else player.detach();
}

export function clear() {
  player.detach();
  release(shown?.before);
  release(shown?.after);
  shown = null;
  reveal();
}

export function setSplit(percent) {
  $("split").value = percent;
  $("comparison").style.setProperty("--split", `${$("split").value}%`);
}

function reveal() {
  $("comparison").hidden = $("tools").hidden = !shown;
  $("player").hidden = $("still").hidden = !shown?.result.clip;
  $("invitation").hidden = Boolean(shown);
}

$("split").oninput = () => setSplit($("split").value);
addEventListener("pageshow", $("split").oninput);
