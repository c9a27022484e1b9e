// Saving one result, all results, or one frame of a clip.

import { restore } from "./api.js";
import { $ } from "./dom.js";
import * as player from "./player.js";
import { zip } from "./zip.js";
import { isZoomed, visiblePart } from "./zoom.js";

const link = $("download");
const hiddenLink = document.createElement("a");
let offered = null;

const stemOf = (name) => name.replace(/\.\w+$/, "");
const withoutFolder = (name) => name.split("/").pop();

/** Point the Download link at an item's result, or at nothing if it has none. */
export function offer({ name, result }) {
  if (result === offered) return;
  offered = result;
  point(link, result?.blob, `${stemOf(withoutFolder(name))}-restored${result?.suffix}`);
}

export async function saveAll(items, task) {
  const taken = new Set();
  const files = items.map(({ name, result }) => {
    const numbered = (n) => `${stemOf(name)}-restored${n > 1 ? `-${n}` : ""}${result.suffix}`;
    let number = 1;
    while (taken.has(numbered(number).toLowerCase())) number++;
    taken.add(numbered(number).toLowerCase());
    return { name: numbered(number), blob: result.blob };
  });
  save(await zip(files, task.signal), "restored.zip");
}

/** Save what is in view of a clip's current frame, merged with its neighbours. */
export async function saveFrame({ name, file, result }, task) {
  player.setPlaying(false);
  const start = player.currentTime().toFixed(4);
  const query = { ...result.query, start, format: "png" };
  if ($("stack").value > 1) query.stack = $("stack").value;
  if (isZoomed()) query.crop = visiblePart(result.clip).join();
  const time = $("time").value.replace(":", "m");
  const still = await restore(file, query, task);
  save(still.blob, `${stemOf(withoutFolder(name))}-${time}s.png`);
  return still.warnings;
}

function save(blob, name) {
  point(hiddenLink, blob, name);
  hiddenLink.click();
}

function point(anchor, blob, name) {
  URL.revokeObjectURL(anchor.href);
  if (blob) Object.assign(anchor, { href: URL.createObjectURL(blob), download: name });
  else anchor.removeAttribute("href");
}
