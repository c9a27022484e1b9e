// Helpers that all parts of the page share.

export const $ = (id) => document.getElementById(id);

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** The width and height of an image or a video, in its own pixels. */
export const sizeOf = (media) => ({
  width: media.videoWidth ?? media.naturalWidth,
  height: media.videoHeight ?? media.naturalHeight,
});
