// The page's one notion of whether what it shows is live. Only the pulse can make it so; any request can end it.

/** Announces `lost` and `regained`. */
class Liveness extends EventTarget {
  /** Why the page is not live, as a sentence. @type {string | undefined} */
  trouble;

  get isLive() {
    return this.trouble === undefined;
  }

  /** @param {string} trouble */
  lose(trouble = "The server is not answering.") {
    this.trouble = trouble;
    this.dispatchEvent(new Event("lost"));
  }

  regain() {
    if (this.isLive) return;
    this.trouble = undefined;
    this.dispatchEvent(new Event("regained"));
  }

  /** Calls the listener now and at each change. @param {AbortSignal} signal @param {() => void} listener */
  watch(signal, listener) {
    for (const change of ["lost", "regained"]) this.addEventListener(change, listener, { signal });
    listener();
  }
}

export const liveness = new Liveness();
