// A wait for an outcome takes a connection. Past a few, the waits for one type share a follower.

import { onAbort, pauseFor } from "./abort.js";
import { milliseconds } from "./duration.js";
import type { Entry } from "./entry.js";
import type { ResultOptions } from "./options.js";
import type { Session } from "./session.js";
import { Watch } from "./watch.js";

const MOST_ALONE = 3;

/** What a submitter knows of its job, which saves asking. */
export interface Known {
  type: string;
  /** From `Outcomes.era`, just before a write that made a new entry. */
  era: symbol | undefined;
}

export class Outcomes {
  readonly #session: Session;
  readonly #watches = new Map<string, Watch>();
  #alone = 0;

  constructor(session: Session) {
    this.#session = session;
  }

  /** Names the time for which a follower has been seeing, and remembering, every end of this type's jobs. */
  era(type: string): symbol | undefined {
    return this.#watches.get(type)?.era;
  }

  /** `known` is left out for a job that is addressed, which a follower may not see. */
  wait(id: string, known: Known | undefined, options: ResultOptions): Promise<Entry | null> {
    // A large run has very many of these, so each is kept to one promise.
    if (known && this.#alone >= MOST_ALONE && options.wait === undefined && !options.signal) {
      return new Promise((resolve, reject) => this.#watch(known.type).add(id, { resolve, reject }, known.era));
    }
    return this.#waitAtMost(id, known, options);
  }

  #watch(type: string): Watch {
    const watch = this.#watches.get(type) ?? new Watch(this.#session, type, () => this.#watches.delete(type));
    this.#watches.set(type, watch);
    return watch;
  }

  async #waitAtMost(id: string, known: Known | undefined, options: ResultOptions): Promise<Entry | null> {
    const { wait = "forever", signal } = options;
    const patience = milliseconds(wait, "wait");
    if (patience === 0) return this.#session.request("outcome", { id }, options);
    if (this.#alone < MOST_ALONE) return this.#waitAlone(id, options);
    if (known) return this.#waitWithOthers(id, known, patience, signal);
    const { to, type } = await this.#session.request<Entry>("show", { id }, { signal });
    return to ? this.#waitAlone(id, options) : this.#waitWithOthers(id, { type, era: undefined }, patience, signal);
  }

  async #waitAlone(id: string, options: ResultOptions): Promise<Entry | null> {
    this.#alone++;
    try {
      return await this.#session.request("outcome", { id }, options);
    } finally {
      this.#alone--;
    }
  }

  async #waitWithOthers(id: string, known: Known, patience: number, signal?: AbortSignal): Promise<Entry | null> {
    signal?.throwIfAborted();
    const watch = this.#watch(known.type);
    const ended = new AbortController();
    try {
      return await new Promise((resolve, reject) => {
        const waiter = { resolve, reject };
        watch.add(id, waiter, known.era);
        onAbort(ended.signal, () => watch.remove(id, waiter));
        onAbort(
          ended.signal,
          onAbort(signal, () => reject(signal?.reason)),
        );
        void pauseFor(patience, ended.signal).then(async () => {
          // The follower may lag, and a job that is over must not be reported as unfinished.
          if (!ended.signal.aborted) await watch.check(id);
          resolve(null);
        });
      });
    } finally {
      ended.abort(null);
    }
  }
}
