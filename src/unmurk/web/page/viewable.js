// Loading a photo or clip into an element. The server converts what a browser would show wrongly.

import { checkReadable, preview, restore } from "./api.js";
import { sizeOf } from "./dom.js";

const MAX_TIME_ERROR_SECONDS = 0.1;
const playsH264 = document.createElement("video").canPlayType('video/mp4; codecs="avc1.64001f"');

/** An element that shows `blob` upright, on the server's clock, and in the shape of `like`. */
export async function viewable(blob, isClip, task, like = null) {
  await checkReadable(blob);
  const direct = await loadIfPlain(blob, isClip);
  if (direct && (!like || agree(direct, like))) return direct;
  release(direct);
  if (!isClip) return load(await preview(blob, task), false);
  const query = { strength: 0, strip: true, format: playsH264 ? "mp4" : "webm" };
  return load((await restore(blob, query, task)).blob, true);
}

/** An element that shows `blob` as it is, or null if this browser cannot be trusted with it. */
export async function loadIfPlain(blob, isClip) {
  if (!isClip && !(await isPlainPhoto(blob))) return null;
  const media = await load(blob, isClip).catch(() => null);
  if (isClip && media?.currentTime > MAX_TIME_ERROR_SECONDS) {
    release(media);
    return null;
  }
  return media;
}

/** Remove an element, and free its file and its decoder. */
export function release(media) {
  if (!media) return;
  URL.revokeObjectURL(media.src);
  media.remove();
  media.removeAttribute("src");
  media.load?.();
}

/** Browsers agree on turning a JPEG, but no other format, and two animations would drift apart. */
async function isPlainPhoto(blob) {
  const text = async (part) => new TextDecoder("latin1").decode(await part.arrayBuffer());
  const head = await text(blob.slice(0, 12));
  if (/^(\xff\xd8|BM)/.test(head)) return true;
  if (!/PNG|WEBP/.test(head)) return false;
  return !/eXIf|EXIF|type exif|Orientation|acTL|ANIM/.test(await text(blob));
}

function agree(one, other) {
  const [a, b] = [sizeOf(one), sizeOf(other)];
  // A clip's odd side is padded when it is encoded.
  const isSameSize = Math.abs(a.width - b.width) <= 1 && Math.abs(a.height - b.height) <= 1;
  return isSameSize && !(Math.abs(one.duration - other.duration) > MAX_TIME_ERROR_SECONDS);
}

function load(blob, isClip) {
  const media = document.createElement(isClip ? "video" : "img");
  Object.assign(media, isClip ? { muted: true, playsInline: true, preload: "auto" } : { alt: "" });
  return new Promise((resolve, reject) => {
    const settle = ({ type }) => {
      media.onload = media.onloadeddata = media.onerror = null;
      // A browser that lacks a clip's codec may still load its sound.
      if (type !== "error" && sizeOf(media).width) return resolve(media);
      release(media);
      reject(new Error("this browser cannot show it"));
    };
    media.onload = media.onloadeddata = media.onerror = settle;
    media.src = URL.createObjectURL(blob);
  });
}
