// Playing and scrubbing two clips as one.

import { $ } from "./dom.js";

const TICK_MILLISECONDS = 40;
// The speed of the clip that is ahead, by its least lead in seconds. Seeking to catch up would
// take a busy machine so long that the clip would be behind again.
const SPEEDS = [[0.15, 0.1], [0.05, 0.5], [0.015, 0.9], [-Infinity, 1]];

const scrubber = $("scrubber");
let videos = [];
let frameSeconds, timer;
let isPlaying = false;
/** Whether both clips wait for a seek to end, so as to start together. */
let isWaiting = false;

/** The middle of the current frame, where rounding cannot pick its neighbour. */
export const currentTime = () => (scrubber.valueAsNumber + 0.5) * frameSeconds;

export function attach(pair, clip, keepsPlace) {
  detach();
  videos = pair;
  frameSeconds = clip.end / clip.frames;
  scrubber.max = clip.frames - 1;
  if (!keepsPlace) scrubber.value = 0;
  timer = setInterval(tick, TICK_MILLISECONDS);
  setPlaying(isPlaying || !keepsPlace);
}

export function detach() {
  clearInterval(timer);
  videos = [];
}

export function setPlaying(wanted) {
  isPlaying = wanted;
  $("play").textContent = isPlaying ? "Pause" : "Play";
  seek();
}

/** Stop both clips at the scrubber's frame. */
function seek() {
  isWaiting = true;
  for (const video of videos) {
    video.pause();
    video.currentTime = currentTime();
  }
  showTime();
}

function tick() {
  if (!isPlaying || videos.some((video) => video.seeking)) return;
  if (videos.some((video) => video.ended)) {
    scrubber.value = 0;
    return seek();
  }
  const slowest = Math.min(...videos.map((video) => video.currentTime));
  for (const video of videos) {
    const [, speed] = SPEEDS.find(([lead]) => video.currentTime - slowest >= lead);
    if (video.playbackRate !== speed) video.playbackRate = speed;
    // A clip that is paused before it has begun rejects its promise, which is no fault.
    if (isWaiting) video.play().catch(() => {});
  }
  isWaiting = false;
  scrubber.value = Math.floor(slowest / frameSeconds);
  showTime();
}

function showTime() {
  const hundredths = Math.round(100 * scrubber.valueAsNumber * frameSeconds);
  const seconds = ((hundredths % 6000) / 100).toFixed(2).padStart(5, "0");
  $("time").value = scrubber.ariaValueText = `${Math.floor(hundredths / 6000)}:${seconds}`;
}

$("play").onclick = () => setPlaying(!isPlaying);
scrubber.oninput = () => setPlaying(false);
