// Joins the parts of the page: what the user does, and what is shown as the files are restored.

import { setToken } from "./api.js";
import { Batch, isPending } from "./batch.js";
import * as comparison from "./comparison.js";
import { query } from "./controls.js";
import { $ } from "./dom.js";
import { offer, saveAll, saveFrame } from "./downloads.js";
import { fromDrop, fromList } from "./files.js";
import "./gestures.js";
import { report } from "./report.js";
import * as strip from "./strip.js";

const batch = new Batch((changed) => {
  changed.forEach(strip.update);
  if (changed.includes(batch.selected)) showSelected();
  render();
});
/** The page's own last piece of work, such as loading or saving. It has a `label` while it runs. */
let task = null;

function render() {
  report(batch, task);
  const { selected, items, done, isBusy } = batch;
  if (!selected) return;
  offer(selected);
  $("comparison").setAttribute("aria-busy", isPending(selected));
  $("save-frame").disabled = comparison.shown?.result !== selected.result;
  $("download-all").hidden = items.length < 2;
  $("download-all").disabled = isBusy || !done.length;
  const isPartial = !isBusy && done.length < items.length;
  $("download-all").textContent = `Download ${isPartial ? `${done.length} of ${items.length}` : "all"}`;
}

function endTask() {
  task?.controller.abort();
  task = null;
}

/** Run `work` as the page's task. It may return warnings. A failure is reported under `name`. */
async function run(label, name, work) {
  endTask();
  const own = (task = { label, name, controller: new AbortController() });
  const onProgress = (progress) => {
    own.progress = progress;
    render();
  };
  render();
  try {
    own.warnings = await work({ signal: own.controller.signal, onProgress });
  } catch (error) {
    own.error = error;
  }
  own.label = null;
  render();
}

function showSelected() {
  const item = batch.selected;
  endTask();
  if (comparison.shown?.item !== item) comparison.clear();
  if (!item.result || item.result === comparison.shown?.result) return;
  run(`Loading ${item.name}`, item.name, async (task) => {
    await comparison.show(item, task);
    strip.paint(item, comparison.shown.after);
  });
}

function pick(item) {
  batch.select(item);
  strip.mark(item);
  showSelected();
  render();
}

function open(gather) {
  run("Looking for files", null, async ({ signal }) => {
    const items = await gather();
    signal.throwIfAborted();
    strip.fill(items, pick);
    batch.open(items, query());
  });
}

function retry() {
  batch.retry();
  pick(batch.selected);
}

$("open").onclick = $("invitation").onclick = () => $("file").click();
$("open-folder").onclick = () => $("folder").click();
$("file").onchange = $("folder").onchange = ({ target }) => {
  open(() => fromList(target.files));
  target.value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = document.onpaste = (event) => {
  const transfer = event.dataTransfer ?? event.clipboardData;
  if (!transfer.types.includes("Files")) return;
  event.preventDefault();
  open(() => fromDrop(transfer));
};
$("options").onchange = () => batch.selected && batch.restart(query());
$("retry").onclick = retry;
$("cancel").onclick = () => {
  endTask();
  batch.cancel();
};
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  setToken(event.target.token.value);
  retry();
};
$("download-all").onclick = () =>
  run("Packing the files", "restored.zip", (task) => saveAll(batch.done, task));
$("save-frame").onclick = () =>
  run("Saving the frame", batch.selected.name, (task) => saveFrame(batch.selected, task));
