// Samples one space's figures for as long as it is on show, so that the charts survive a change of view.

/** @import { Stats } from "./replies.js" */
import { run } from "./api.js";
import { setServerTime } from "./format.js";
import { poll } from "./poll.js";

const EVERY = 1000;
const MOST_SAMPLES = 600;
/** Of samples times types, to bound the memory that a space with very many types takes. */
const MOST_TYPE_SAMPLES = 100_000;

export class Monitor extends EventTarget {
  /** Oldest first. @type {Stats[]} */
  samples = [];
  /** Why the last sample could not be had. @type {unknown} */
  error;

  /** @param {string} space @param {AbortSignal} signal */
  constructor(space, signal) {
    super();
    const sample = async () => {
      const stats = await run(space, "stats", {}, signal);
      setServerTime(stats.now);
      const kept = Math.max(
        2,
        Math.min(MOST_SAMPLES, Math.floor(MOST_TYPE_SAMPLES / (stats.types.length + stats.events_by_type.length))),
      );
      this.samples = [...this.samples, stats].slice(-kept);
      this.#announce(undefined);
    };
    this.refresh = poll(signal, EVERY, sample, (error) => this.#announce(error));
  }

  get latest() {
    return this.samples.at(-1);
  }

  /** Calls the listener now and after each sample. @param {AbortSignal} signal @param {() => void} listener */
  watch(signal, listener) {
    this.addEventListener("sample", listener, { signal });
    listener();
  }

  /** @param {unknown} error */
  #announce(error) {
    this.error = error;
    this.dispatchEvent(new Event("sample"));
  }
}
