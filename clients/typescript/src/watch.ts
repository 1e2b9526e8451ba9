import { pause } from "./abort.js";
import type { Change, Changes, Entry } from "./entry.js";
import { TooOldError } from "./errors.js";
import { POLL_GAP } from "./follower.js";
import type { Session } from "./session.js";

const ENDINGS = new Set(["dead", "taken", "acked", "deleted", "expired", "moved"]);
const MOST_REMEMBERED = 20_000;

export interface Waiter {
  resolve(entry: Entry): void;
  reject(error: unknown): void;
}

/** Follows one type for as long as anyone waits for the outcome of one of its jobs. */
export class Watch {
  /** Changes whenever ends may have been missed or forgotten. */
  era: symbol | undefined;
  readonly #session: Session;
  readonly #template: object;
  readonly #onEnd: () => void;
  readonly #ended = new AbortController();
  readonly #waiters = new Map<string, Waiter[]>();
  /** The jobs that have ended in this era. */
  readonly #over = new Set<string>();
  #start: Promise<Changes>;

  constructor(session: Session, type: string, onEnd: () => void) {
    this.#session = session;
    this.#template = { type: `=${type}`, pattern: {} };
    this.#onEnd = onEnd;
    this.#start = this.#fetch();
    void this.#run();
  }

  add(id: string, waiter: Waiter, bornIn: symbol | undefined): void {
    const others = this.#waiters.get(id);
    if (others) others.push(waiter);
    else this.#waiters.set(id, [waiter]);
    if (bornIn === undefined || bornIn !== this.era || this.#over.has(id)) void this.check(id);
  }

  remove(id: string, waiter: Waiter): void {
    const others = this.#waiters.get(id)?.filter((each) => each !== waiter) ?? [];
    if (others.length > 0) this.#waiters.set(id, others);
    else this.#take(id);
  }

  /** Asks only once the follower has its starting point, so that no end falls between the two. */
  async check(id: string): Promise<void> {
    try {
      await this.#start;
      const entry = await this.#session.request<Entry | null>("outcome", { id }, { wait: 0 });
      if (entry) for (const { resolve } of this.#take(id)) resolve(entry);
    } catch (error) {
      for (const { reject } of this.#take(id)) reject(error);
    }
  }

  #take(id: string): Waiter[] {
    const waiters = this.#waiters.get(id) ?? [];
    if (this.#waiters.delete(id) && this.#waiters.size === 0) {
      this.#ended.abort();
      this.#onEnd();
    }
    return waiters;
  }

  #fetch(after?: string): Promise<Changes> {
    const waiting = after === undefined ? {} : { after, wait: "10s", resendsUntil: Infinity };
    return this.#session.request("follow", this.#template, { ...waiting, signal: this.#ended.signal });
  }

  #beginEra(): void {
    this.era = Symbol();
    this.#over.clear();
  }

  async #run(): Promise<void> {
    for (;;) {
      try {
        await this.#follow();
      } catch (error) {
        if (!(error instanceof TooOldError)) {
          for (const id of this.#waiters.keys()) for (const { reject } of this.#take(id)) reject(error);
          return;
        }
      }
      this.era = undefined;
      this.#start = this.#fetch();
      for (const id of this.#waiters.keys()) void this.check(id);
    }
  }

  async #follow(): Promise<never> {
    let { cursor: after } = await this.#start;
    this.#beginEra();
    for (;;) {
      const askedAt = performance.now();
      const { events, cursor } = await this.#fetch(after);
      after = cursor;
      for (const change of events) this.#see(change);
      if (events.length === 0) await pause(Math.max(0, askedAt + POLL_GAP - performance.now()), this.#ended.signal);
    }
  }

  #see({ event, entry }: Change): void {
    if (!entry || !(ENDINGS.has(event) || entry.state === "dead")) return;
    if (this.#over.add(entry.id).size > MOST_REMEMBERED) this.#beginEra();
    if (!this.#waiters.has(entry.id)) return;
    // An event has no body, and any end but `done` may have been undone since, as by `retry`.
    if (entry.state !== "done" || entry.body_size !== undefined) void this.check(entry.id);
    else for (const { resolve } of this.#take(entry.id)) resolve(entry);
  }
}
