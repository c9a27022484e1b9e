const $ = (id) => document.getElementById(id);
const options = $("options");
const CONDITIONS = {
  dark: "dark", backlit: "backlit", hazy: "hazy", both: "dark and hazy", fine: "fine",
};
const TREATMENTS = {
  dark: "brightened", backlit: "shadows lifted", hazy: "dehazed", both: "brightened and dehazed",
  fine: "left as it is",
};
const MOST_DRIFT_SECONDS = 0.08;

let file, shownFile, token, running;

async function restore(body, query, signal) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const address = `v1/restore?${new URLSearchParams(query)}`;
  const answer = await fetch(address, { method: "POST", body, headers, signal }).catch(() => {
    throw new Error("the server does not answer");
  });
  $("unlock").hidden = answer.status !== 401;
  if (answer.status === 401) throw new Error("this server needs its token");
  if (!answer.ok) {
    const { detail } = await answer.json().catch(() => ({ detail: answer.statusText }));
    throw new Error(detail.replace(/^upload: /, ""));
  }
  return { blob: await answer.blob(), headers: answer.headers };
}

function load(blob, isClip) {
  const element = document.createElement(isClip ? "video" : "img");
  Object.assign(element, isClip ? { muted: true, loop: true, playsInline: true } : { alt: "" });
  return new Promise((resolve, reject) => {
    element.onerror = () => {
      URL.revokeObjectURL(element.src);
      reject(new Error("this browser cannot show it"));
    };
    element.onload = () => resolve(element);
    // A browser that lacks a clip's codec may still load its sound.
    element.onloadeddata = () => (element.videoWidth ? resolve(element) : element.onerror());
    element.src = URL.createObjectURL(blob);
  });
}

// Browsers differ in what they show (HEIC, TIFF, AVI, H.265), so the server converts the rest.
async function viewable(blob, isClip, signal) {
  try {
    return await load(blob, isClip);
  } catch {
    const copy = await restore(blob, { strength: 0, format: isClip ? "webm" : "png" }, signal);
    return load(copy.blob, isClip);
  }
}

function show(side, element) {
  URL.revokeObjectURL($(side).firstChild?.src);
  $(side).replaceChildren(element);
}

function say(text, isProblem = false) {
  $("status").textContent = text;
  $("status").classList.toggle("problem", isProblem);
}

function describe(headers, query, isClip) {
  const conditions = headers.get("Unmurk-Condition").split(", ");
  const list = (words) => conditions.map((condition) => words[condition]).join(", then ");
  const forced = { lowlight: TREATMENTS.dark, dehaze: TREATMENTS.hazy }[query.mode];
  const done = Number(query.strength) ? forced ?? list(TREATMENTS) : TREATMENTS.fine;
  const parts = [`Looks ${list(CONDITIONS)}: ${done}`];
  if (query.boxes) {
    const found = Object.entries(JSON.parse(headers.get("Unmurk-Found")));
    const counts = found.map(([label, count]) => `${count} ${label}`).join(", ");
    parts.push(counts ? `found ${isClip ? "up to " : ""}${counts}` : "found nothing");
  }
  const ms = Number(headers.get("Server-Timing").split("dur=")[1]);
  parts.push(ms < 1000 ? `${Math.ceil(ms)}\u00a0ms` : `${(ms / 1000).toFixed(1)}\u00a0s`);
  return parts.join(" · ");
}

function offer({ blob, headers }) {
  const suffix = headers.get("Content-Disposition").match(/\.\w+/)[0];
  $("download").download = `${file.name.replace(/\.\w+$/, "")}-restored${suffix}`;
  $("download").href = URL.createObjectURL(blob);
}

async function update() {
  if (!file) return;
  running?.abort();
  const { signal } = (running = new AbortController());
  const query = Object.fromEntries(new FormData(options));
  URL.revokeObjectURL($("download").href);
  $("download").removeAttribute("href");
  $("comparison").ariaBusy = true;
  say(`Working on ${file.name}…`);
  try {
    const result = await restore(file, query, signal);
    const isClip = result.blob.type.startsWith("video/");
    offer(result);
    const [after, before] = await Promise.all([
      viewable(result.blob, isClip, signal),
      file === shownFile ? null : viewable(file, isClip, signal),
    ]);
    signal.throwIfAborted();
    shownFile = file;
    if (before) show("before", before);
    show("after", after);
    const aspect = isClip
      ? after.videoWidth / after.videoHeight
      : after.naturalWidth / after.naturalHeight;
    $("comparison").style.setProperty("--aspect", aspect);
    reveal(true, isClip);
    say(describe(result.headers, query, isClip));
  } catch (error) {
    if (signal.aborted) return;
    reveal(false, false);
    say(`${file.name}: ${error.message}`, true);
  }
}

function reveal(isShown, isClip) {
  $("comparison").hidden = !isShown;
  $("comparison").ariaBusy = false;
  $("invitation").hidden = isShown;
  $("play").hidden = !isClip;
  if (!isClip) return;
  const [before, after] = clips();
  after.ontimeupdate = () => {
    if (after.paused || Math.abs(before.currentTime - after.currentTime) > MOST_DRIFT_SECONDS) {
      before.currentTime = after.currentTime;
    }
  };
  play(true);
}

const clips = () => [...document.querySelectorAll("video")];

function play(isPlaying) {
  // A clip that is replaced before it has begun rejects its promise, which is no fault.
  for (const clip of clips()) isPlaying ? clip.play().catch(() => {}) : clip.pause();
  $("play").textContent = isPlaying ? "Pause" : "Play";
}

function take(files) {
  if (!files.length) return;
  file = files[0];
  $("file").value = "";
  update();
}

$("open").onclick = $("invitation").onclick = () => $("file").click();
$("file").onchange = () => take($("file").files);
document.onpaste = (event) => take(event.clipboardData.files);
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  take(event.dataTransfer.files);
};
options.onchange = update;
options.oninput = () => (options.percent.value = `${Math.round(100 * options.strength.value)}%`);
$("split").oninput = () => $("comparison").style.setProperty("--split", `${$("split").value}%`);
$("play").onclick = () => play(clips()[0].paused);
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  token = $("unlock").token.value;
  update();
};
