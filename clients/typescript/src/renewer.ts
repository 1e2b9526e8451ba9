import { pause } from "./abort.js";
import { isPassing, LimitError } from "./errors.js";

const RETRY_AFTER = 250;

/** Renews after each third of a lifetime, through any outage, until it is stopped or the server refuses. */
export class Renewer {
  #lifetime: number;
  #isStopped = false;
  #rescheduled = new AbortController();

  constructor(lifetime: number) {
    this.#lifetime = lifetime;
  }

  get lifetime(): number {
    return this.#lifetime;
  }

  /** Starts a new lifetime, of this length. */
  restart(lifetime: number): void {
    this.#lifetime = lifetime;
    this.#rescheduled.abort();
  }

  stop(): void {
    this.#isStopped = true;
    this.#rescheduled.abort();
  }

  /** Resolves once it is stopped, and rejects with the server's refusal. */
  async run(renew: () => Promise<void>, longestGap = Infinity): Promise<void> {
    for (let gap = longestGap; !this.#isStopped; ) {
      this.#rescheduled = new AbortController();
      await pause(Math.min(this.#lifetime / 3, gap), this.#rescheduled.signal);
      if (this.#rescheduled.signal.aborted) continue;
      gap = longestGap;
      try {
        await renew();
      } catch (error) {
        if (isPassing(error)) gap = RETRY_AFTER;
        else if (!(error instanceof LimitError || this.#isStopped)) throw error;
      }
    }
  }
}
