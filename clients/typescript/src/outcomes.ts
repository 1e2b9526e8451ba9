// A wait for an outcome takes a connection. Past a few, the waits for one type share a follower.

import { onAbort, pauseFor } from "./abort.js";
import { milliseconds } from "./duration.js";
import type { Entry } from "./entry.js";
import { TooOldError } from "./errors.js";
import { Follower } from "./follower.js";
import type { ResultOptions } from "./options.js";
import type { Session } from "./session.js";

const MOST_ALONE = 3;
const ENDINGS = new Set(["dead", "taken", "acked", "deleted", "expired", "moved"]);

export class Outcomes {
  readonly #session: Session;
  readonly #watches = new Map<string, Watch>();
  #alone = 0;

  constructor(session: Session) {
    this.#session = session;
  }

  /** `type` saves asking for it. It is left out for a job that is addressed, which a follower may not see. */
  async wait(id: string, type: string | undefined, options: ResultOptions): Promise<Entry | null> {
    const { wait = "forever", signal } = options;
    const patience = milliseconds(wait, "wait");
    if (patience === 0) return this.#session.request("outcome", { id }, options);
    if (this.#alone < MOST_ALONE) return this.#waitAlone(id, options);
    if (type !== undefined) return this.#waitWithOthers(id, type, patience, signal);
    const entry = await this.#session.request<Entry>("show", { id }, { signal });
    return entry.to ? this.#waitAlone(id, options) : this.#waitWithOthers(id, entry.type, patience, signal);
  }

  async #waitAlone(id: string, options: ResultOptions): Promise<Entry | null> {
    this.#alone++;
    try {
      return await this.#session.request("outcome", { id }, options);
    } finally {
      this.#alone--;
    }
  }

  async #waitWithOthers(id: string, type: string, patience: number, signal?: AbortSignal): Promise<Entry | null> {
    signal?.throwIfAborted();
    let watch = this.#watches.get(type);
    if (!watch) {
      watch = new Watch(this.#session, type, () => this.#watches.delete(type));
      this.#watches.set(type, watch);
    }
    const timing = patience < Infinity ? new AbortController() : undefined;
    const cleanups: (() => void)[] = [];
    try {
      return await new Promise((resolve, reject) => {
        const waiter = { resolve, reject };
        const checked = watch.add(id, waiter);
        cleanups.push(
          () => watch.remove(id, waiter),
          onAbort(signal, () => reject(signal?.reason)),
        );
        // A job that is already over is never reported as unfinished, however short the wait.
        if (timing) void Promise.all([checked, pauseFor(patience, timing.signal)]).then(() => resolve(null));
      });
    } finally {
      timing?.abort(null);
      for (const cleanup of cleanups) cleanup();
    }
  }
}

interface Waiter {
  resolve(entry: Entry): void;
  reject(error: unknown): void;
}

/** Follows one type for as long as anyone waits for one of its jobs. */
class Watch {
  readonly #session: Session;
  readonly #template: object;
  readonly #onEnd: () => void;
  readonly #ended = new AbortController();
  readonly #waiters = new Map<string, Set<Waiter>>();
  #follower: Follower;

  constructor(session: Session, type: string, onEnd: () => void) {
    this.#session = session;
    this.#template = { type: `=${type}`, pattern: {} };
    this.#onEnd = onEnd;
    this.#follower = this.#follow();
    void this.#run();
  }

  /** Resolves once the server has said whether the job is over already. */
  add(id: string, waiter: Waiter): Promise<void> {
    this.#waiters.set(id, (this.#waiters.get(id) ?? new Set<Waiter>()).add(waiter));
    return this.#check(id);
  }

  remove(id: string, waiter: Waiter): void {
    const waiters = this.#waiters.get(id);
    if (waiters?.delete(waiter) && waiters.size === 0) this.#waiters.delete(id);
    if (this.#waiters.size === 0) this.#end();
  }

  #end(): void {
    if (this.#ended.signal.aborted) return;
    this.#ended.abort();
    this.#onEnd();
  }

  #follow(): Follower {
    return new Follower(this.#session, this.#template, { signal: this.#ended.signal });
  }

  async #run(): Promise<void> {
    for (;;) {
      try {
        for await (const { event, entry } of this.#follower) {
          if (!entry || !ENDINGS.has(event) || !this.#waiters.has(entry.id)) continue;
          // An event has no body, and any end but `done` may have been undone since, as by `retry`.
          if (entry.state === "done" && entry.body_size === undefined) this.#resolve(entry);
          else void this.#check(entry.id);
        }
      } catch (error) {
        if (!(error instanceof TooOldError)) {
          for (const id of this.#waiters.keys()) this.#reject(id, error);
          return this.#end();
        }
      }
      this.#follower = this.#follow();
      for (const id of this.#waiters.keys()) void this.#check(id);
    }
  }

  /** Asks only once the follower has its starting point, so that no end falls between the two. */
  async #check(id: string): Promise<void> {
    try {
      await this.#follower.started;
      const entry = await this.#session.request<Entry | null>("outcome", { id }, { wait: 0 });
      if (entry) this.#resolve(entry);
    } catch (error) {
      this.#reject(id, error);
    }
  }

  #resolve(entry: Entry): void {
    for (const waiter of this.#waiters.get(entry.id) ?? []) waiter.resolve(entry);
  }

  #reject(id: string, error: unknown): void {
    for (const waiter of this.#waiters.get(id) ?? []) waiter.reject(error);
  }
}
