// Requests to the server. Each failure becomes an error that names its cause.

const POLL_MILLISECONDS = 400;

let token = null;

export class TokenError extends Error {}

export function setToken(text) {
  // A header can hold only ASCII. A token with anything else in it is wrong either way.
  token = text.trim().replace(/[^!-~]/g, "?");
}

/** Restore a photo or clip. `task` has an abort `signal`, and an `onProgress` for a clip's frames. */
export async function restore(blob, query, task) {
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const stopPolling = poll(id, task.onProgress);
  try {
    const answer = await post("restore", blob, { ...query, progress: id }, task.signal);
    return resultOf(answer);
  } finally {
    stopPolling();
  }
}

/** A photo's first page, upright, in a format that every browser shows. */
export async function preview(blob, task) {
  return (await post("preview", blob, {}, task.signal)).blob;
}

/** Throw if a chosen file is no longer what it was, since a browser then refuses to read it. */
export async function checkReadable(blob) {
  await blob.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error("cannot be read; if it was moved, renamed or changed, open it again");
  });
}

async function post(route, body, query, signal) {
  const headers = token === null ? {} : { Authorization: `Bearer ${token}` };
  // Its first bytes alone would pass for a single JPEG.
  if (/\.mjpe?g$/i.test(body.name)) headers["Content-Type"] = "video/x-motion-jpeg";
  await checkReadable(body);
  let answer, blob;
  try {
    const address = `v1/${route}?${new URLSearchParams(query)}`;
    answer = await fetch(address, { method: "POST", body, headers, signal });
    blob = await answer.blob();
  } catch {
    signal.throwIfAborted();
    await checkReadable(body);
    throw new Error("the server does not answer");
  }
  if (!answer.ok) throw await refusalOf(answer, blob);
  return { blob, headers: answer.headers };
}

async function refusalOf({ status, statusText }, blob) {
  if (status === 401) {
    return new TokenError(token === null ? "this server needs its token" : "wrong token");
  }
  if (status === 415) return new Error("not a photo or clip");
  const isJson = blob.type === "application/json";
  const detail = isJson && JSON.parse(await blob.text()).detail;
  return new Error(withoutName(detail || `the server answered ${status} ${statusText}`));
}

/** A message without the server's own name for the file. */
const withoutName = (message) => message.replace(/^(upload|restored\.\w+): /, "");

function resultOf({ blob, headers }) {
  const json = (name) => JSON.parse(headers.get(name));
  return {
    blob,
    suffix: headers.get("Content-Disposition").match(/\.\w+/)[0],
    conditions: headers.get("Unmurk-Condition").split(", "),
    clip: json("Unmurk-Clip"),
    found: json("Unmurk-Found"),
    warnings: (json("Unmurk-Warnings") ?? []).map(withoutName),
    milliseconds: Number(headers.get("Server-Timing").split("dur=")[1]),
  };
}

/** Report a job's progress, until the function that is returned is called. */
function poll(id, onProgress) {
  let timer = setTimeout(ask, POLL_MILLISECONDS);
  async function ask() {
    const progress = await fetch(`v1/progress/${id}`)
      .then((answer) => answer.json())
      .catch(() => null); // The job's own request reports what is wrong.
    if (timer === null) return;
    if (progress?.frames) onProgress(progress);
    timer = setTimeout(ask, POLL_MILLISECONDS);
  }
  return () => {
    clearTimeout(timer);
    timer = null;
  };
}
