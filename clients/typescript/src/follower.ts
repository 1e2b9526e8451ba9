import { pause } from "./abort.js";
import { fromMilliseconds, milliseconds } from "./duration.js";
import type { Change, Changes, Data } from "./entry.js";
import type { FollowOptions } from "./options.js";
import type { Session } from "./session.js";

const WAIT = 10_000;
/** Between replies that came early and empty, so that a follower never spins. */
export const POLL_GAP = 250;

/**
 * The changes to a template, in order. It resumes by itself, for as long as the server keeps the history.
 * With `wait`, it ends once that long has passed with no change.
 */
export class Follower<T = Data, Mark = "synced"> implements AsyncIterable<Change<T, Mark>> {
  /** Resolves once the starting point is fixed, so that no later change can be missed. */
  readonly started: Promise<void>;
  /** With `scope`: the spaces that the latest reply left out. Their changes come once they are back. */
  unreachable: readonly string[] = [];
  readonly #session: Session;
  readonly #template: object;
  readonly #options: FollowOptions;
  #cursor: string | undefined;
  /** Received and not yet delivered, last first. */
  #events: Change<T, Mark>[] = [];
  #afterEvents: string | undefined;

  constructor(session: Session, template: object, options: FollowOptions) {
    this.#session = session;
    this.#template = template;
    this.#options = options;
    this.#cursor = options.after;
    this.started = this.#fetch(options.after, 0);
    // The iterator reports the same error, so nobody has to await this.
    this.started.catch(() => {});
  }

  /** Pass it as `after` to go on from just after the last event delivered. */
  get cursor(): string | undefined {
    return this.#cursor;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Change<T, Mark>, void> {
    await this.started;
    const patience = milliseconds(this.#options.wait ?? "forever", "wait");
    for (;;) {
      this.#options.signal?.throwIfAborted();
      const change = this.#events.pop();
      this.#cursor = this.#events.length === 0 ? this.#afterEvents : (change?.cursor ?? this.#cursor);
      if (change) yield change;
      else if (!(await this.#fetchMore(performance.now() + patience))) return;
    }
  }

  /** Whether any events came before the deadline. */
  async #fetchMore(deadline: number): Promise<boolean> {
    for (;;) {
      const askedAt = performance.now();
      await this.#fetch(this.#afterEvents, Math.min(deadline - askedAt, WAIT), deadline);
      if (this.#events.length > 0) return true;
      if (performance.now() >= deadline) return false;
      await pause(Math.max(0, Math.min(askedAt + POLL_GAP, deadline) - performance.now()), this.#options.signal);
    }
  }

  async #fetch(after: string | undefined, wait: number, resendsUntil = 0): Promise<void> {
    const options = { ...this.#options, after, wait: fromMilliseconds(wait), cursors: true, resendsUntil };
    const { events, cursor, unreachable } = await this.#session.request<Changes<T, Mark>>(
      "follow",
      this.#template,
      options,
    );
    this.unreachable = unreachable ?? [];
    this.#events = events.reverse();
    this.#afterEvents = cursor;
    if (events.length === 0) this.#cursor = cursor;
  }
}
