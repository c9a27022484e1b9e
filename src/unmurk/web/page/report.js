// The lines below the picture: what is going on, or what came of it.

import { TokenError } from "./api.js";
import { $ } from "./dom.js";
import { describe } from "./summary.js";

/** Report on the selected item or, if there is one, on the page's own `task`. */
export function report(batch, task) {
  const { selected, items } = batch;
  const subject = task?.label || task?.error ? task : selected;
  const problem = subject.error;
  setText($("status"), sentence(subject));
  $("status").classList.toggle("problem", Boolean(problem));
  const warnings = new Set([...(selected?.result?.warnings ?? []), ...(task?.warnings ?? [])]);
  setText($("warnings"), [...warnings].map((warning) => `Warning: ${warning}`).join("\n"));

  const isBusy = batch.isBusy || Boolean(task?.label);
  $("progress").hidden = $("cancel").hidden = !isBusy;
  showProgress(subject.progress, task?.label ? [] : items);
  $("unlock").hidden = !(problem instanceof TokenError);
  const canRetry = problem || items.some((item) => item.state === "cancelled");
  $("retry").hidden = isBusy || !canRetry || !selected || !$("unlock").hidden;
}

function sentence({ name, label, state, error, result }) {
  if (error) return name ? `${name}: ${error.message}` : error.message;
  if (label) return `${label}…`;
  if (result) return `${name} · ${describe(result)}`;
  return state === "cancelled" ? `${name}: cancelled` : `Working on ${name}…`;
}

/** Show a clip's frames that are done, or else the files that are, or else just activity. */
function showProgress(progress, items) {
  const finished = items.filter(({ result, error }) => result || error).length;
  if (progress?.total) $("progress").value = progress.frames / progress.total;
  else if (finished) $("progress").value = finished / items.length;
  else $("progress").removeAttribute("value");
}

/** Leaves equal text alone, so that a screen reader does not repeat it. */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
