// The open files, which are restored one at a time, the selected one first.

import { restore, TokenError } from "./api.js";

export class Batch {
  /** Each has a `name`, a `file` and a `state`: waiting, working, done, failed or cancelled. */
  items = [];
  selected = null;
  #query;
  #running;
  #onChange;

  /** `onChange` is called with the items whose state has changed. */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  get isBusy() {
    return this.items.some(isPending);
  }

  get done() {
    return this.items.filter((item) => item.state === "done");
  }

  open(items, query) {
    this.items = items;
    this.selected = items[0];
    this.restart(query);
  }

  /** Restore every file anew, with these options. */
  restart(query) {
    this.#query = query;
    this.#requeue(this.items);
  }

  /** Restore the files that failed or were cancelled. */
  retry() {
    this.#requeue(this.items.filter((item) => item.state !== "done"));
  }

  select(item) {
    this.selected = item;
    if (item.state === "waiting") this.#requeue(this.items.filter(isPending));
  }

  cancel() {
    this.#running?.abort();
    this.#set(this.items.filter(isPending), "cancelled");
  }

  #set(items, state, details = {}) {
    for (const item of items) {
      Object.assign(item, { state, result: null, error: null, progress: null }, details);
    }
    this.#onChange(items);
  }

  async #requeue(items) {
    this.#running?.abort();
    const { signal } = (this.#running = new AbortController());
    this.#set(items, "waiting");
    while (!signal.aborted) {
      const next = [this.selected, ...this.items].find((item) => item?.state === "waiting");
      if (!next) return;
      await this.#restore(next, signal);
    }
  }

  async #restore(item, signal) {
    const query = this.#query;
    const onProgress = (progress) => signal.aborted || this.#set([item], "working", { progress });
    this.#set([item], "working");
    try {
      if (!item.file) throw new Error("cannot be read");
      const result = await restore(item.file, query, { signal, onProgress });
      if (!signal.aborted) this.#set([item], "done", { result: { ...result, query } });
    } catch (error) {
      // Without the token, the other files would be sent in vain.
      const failed = error instanceof TokenError ? this.items.filter(isPending) : [item];
      if (!signal.aborted) this.#set(failed, "failed", { error });
    }
  }
}

export const isPending = (item) => item.state === "waiting" || item.state === "working";
