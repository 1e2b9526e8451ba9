/// <reference lib="esnext.disposable" preserve="true" />

import { onAbort, pause, pauseFor } from "./abort.js";
import { Attempt, type RunningJob } from "./attempt.js";
import { Batcher } from "./batch.js";
import { type Duration, milliseconds } from "./duration.js";
import type { ClaimedEntry, Data } from "./entry.js";
import { InvalidError, isPassing, LimitError, LostError, NotFoundError, TupledError } from "./errors.js";
import { errorText } from "./failure.js";
import { type Verbatim, verbatimData } from "./json.js";
import { DEFAULT_LEASE } from "./lease.js";
import type { Pattern } from "./options.js";
import { RosterEntry } from "./roster.js";
import { decode, type Session } from "./session.js";
import { type Space, sessionOf } from "./space.js";

/** Between renewals, which is how a running job hears that it was cancelled. */
const LONGEST_GAP = 1000;
const RETRY_AFTER = 1000;
const MOST_AT_ONCE = 1000;
const OPTIONS = ["concurrency", "pattern", "lease", "onError"];

/** Thrown by a handler, it makes the job dead at once. */
export class PermanentError extends Error {
  override readonly name: string = "PermanentError";
}

/** Thrown by a handler, it fails the attempt and names the pause before the next. */
export class RetryError extends Error {
  override readonly name: string = "RetryError";
  readonly after: Duration;

  constructor(after: Duration, message = `to be tried again after ${after}`, options?: ErrorOptions) {
    super(message, options);
    milliseconds(after, "after");
    this.after = after;
  }
}

/** What it returns is the job's result. Any jobs in that are waited for, and their results take their places. */
export type Handler<T = Data> = (job: RunningJob<T>) => unknown;

export interface WorkerOptions<T = Data> {
  /** How many jobs run at once: 1 unless given. The worker never claims more than it can start. */
  concurrency?: number | undefined;
  /** Runs only the jobs whose data matches. */
  pattern?: Pattern<T> | undefined;
  /** How long a job stays claimed after its worker vanishes: 30 s unless given. */
  lease?: Duration | undefined;
  /** Hears of each failed attempt, and with no job, of trouble that the worker outlasts. It logs unless given. */
  onError?: ((error: unknown, job?: RunningJob<T>) => void) | undefined;
}

/** Runs the jobs of exactly these types, from when it is made until `stop`. */
export class Worker<T = Data> {
  /** Resolves once it has stopped. Rejects if the server refuses its claims for good, as for a missing permission. */
  readonly done: Promise<void>;
  readonly #session: Session;
  readonly #handler: Handler<T>;
  readonly #concurrency: number;
  readonly #onError: (error: unknown, job?: RunningJob<T>) => void;
  readonly #endings: Batcher;
  readonly #stopping = new AbortController();
  readonly #stopped = new AbortController();
  /** From the claim until the server has heard how it ended. */
  readonly #held = new Set<Attempt<T>>();
  /** While the handler runs. The next claim need not wait for an ack, so the two share a sync of the disk. */
  readonly #running = new Set<Attempt<T>>();
  readonly #tally = { done: 0, failed: 0 };
  #wake = (): void => {};

  constructor(
    space: Space,
    type: string | readonly string[],
    handler: Handler<T>,
    options: WorkerOptions<NoInfer<T>> = {},
  ) {
    const { concurrency = 1, pattern, lease = DEFAULT_LEASE, onError = log } = options;
    const tasks = [type].flat();
    const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
    if (unknown) throw new InvalidError(`Worker has no option "${unknown}"; its options are ${OPTIONS.join(", ")}`);
    if (tasks.length === 0 || tasks.some((task) => typeof task !== "string"))
      throw new InvalidError("a worker needs the type of its jobs, or an array of types");
    if (typeof handler !== "function") throw new InvalidError("a worker needs a function to run for each job");
    if (!Number.isSafeInteger(concurrency) || concurrency < 1)
      throw new InvalidError(`concurrency is ${concurrency}; give a whole number, 1 or more`);
    const leaseLength = milliseconds(lease, "lease");
    this.#session = sessionOf(space);
    this.#session.closing.throwIfAborted();
    this.#handler = handler;
    this.#concurrency = concurrency;
    this.#onError = onError;
    this.#endings = new Batcher(this.#session);
    const template = { type: tasks.map((task) => `=${task}`).join(","), pattern: pattern ?? {}, lease };
    const load = (): object => ({ tasks, pattern, capacity: concurrency, running: this.#running.size, ...this.#tally });
    this.done = this.#live(template, leaseLength, load);
  }

  /**
   * Claims no more, and resolves once the running jobs have ended. Those that outlast `wait` have their signals
   * aborted, and are given back with the attempt uncounted.
   */
  async stop({ wait = "forever" }: { wait?: Duration | undefined } = {}): Promise<void> {
    const patience = milliseconds(wait, "wait");
    this.#stopping.abort();
    this.#wake();
    void pauseFor(patience, this.#stopped.signal).then(() => this.#giveBack());
    await this.done;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  async #live(template: object, lease: number, load: () => object): Promise<void> {
    const roster = new RosterEntry(this.#session, load, (error) => this.#report(error));
    const renewals = setInterval(
      () => {
        for (const attempt of this.#held) attempt.keepClaim(lease);
      },
      Math.min(lease / 3, LONGEST_GAP),
    );
    const forget = onAbort(this.#session.closing, () => this.#session.track(this.stop({ wait: 0 })));
    try {
      await this.#claimUntilStopped(template);
    } finally {
      while (this.#held.size > 0) await this.#change();
      clearInterval(renewals);
      await Promise.all([roster.remove(), this.#session.undone()]);
      forget();
      this.#stopped.abort();
    }
  }

  #change(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  async #claimUntilStopped(template: object): Promise<void> {
    const { signal } = this.#stopping;
    for (let isTroubled = false; !signal.aborted; ) {
      const limit = Math.min(this.#concurrency - this.#running.size, MOST_AT_ONCE);
      if (limit === 0) {
        await this.#change();
        continue;
      }
      try {
        const reply = (await this.#session.requestText("claim", { ...template, limit }, { signal })) as string;
        isTroubled = false;
        let spelled: Verbatim[] | undefined;
        for (const [at, entry] of decode<ClaimedEntry[]>(reply).entries()) {
          const dataText = (): string => {
            spelled ??= verbatimData(reply);
            return (spelled[at] as Verbatim).text;
          };
          void this.#run(new Attempt(this.#session, entry, dataText));
        }
        // Jobs that end at once make room first, or the batches would stay as uneven as they began.
        await Promise.resolve();
      } catch (error) {
        if (signal.aborted) return;
        if (!isPassing(error) && !(error instanceof LimitError)) throw error;
        if (!isTroubled) this.#report(error);
        isTroubled = true;
        await pause(RETRY_AFTER, signal);
      }
    }
  }

  async #run(attempt: Attempt<T>): Promise<void> {
    this.#held.add(attempt);
    if (this.#stopping.signal.aborted) return this.#settle(attempt, this.#end(attempt, "release", {}));
    this.#running.add(attempt);
    let ending: () => Promise<void>;
    let hasBegun = false;
    try {
      if (!attempt.hasReturned) attempt.begin();
      hasBegun = true;
      const result = attempt.hasReturned ? undefined : await this.#handler(attempt);
      ending = () => this.#finish(attempt, result);
    } catch (error) {
      ending = () => this.#fail(attempt, error, hasBegun && !(error instanceof PermanentError));
    }
    attempt.end();
    if (attempt.stores) await attempt.stores;
    // If it is gone, it has been given back.
    if (!this.#running.delete(attempt)) return;
    // Work that was told to stop may have stopped short, so its result is not to be trusted.
    const settling = this.#settle(attempt, attempt.isLost ? Promise.reject(attempt.signal.reason) : ending());
    this.#wake();
    await settling;
  }

  async #settle(attempt: Attempt<T>, ending: Promise<unknown>): Promise<void> {
    try {
      await ending;
    } catch (error) {
      // The claim has ended, or will lapse.
      this.#tally.failed++;
      this.#report(error, attempt);
    }
    this.#held.delete(attempt);
    this.#wake();
  }

  /** Outlasts an outage, since the claim may too, and the job would otherwise run again. */
  async #persist(send: () => Promise<void>): Promise<void> {
    const { signal } = this.#stopping;
    for (;;) {
      try {
        return await send();
      } catch (error) {
        if (!isPassing(error) || signal.aborted) throw error;
        await pause(RETRY_AFTER, signal);
      }
    }
  }

  #end(attempt: Attempt<T>, op: string, options: object): Promise<void> {
    return this.#persist(() => this.#endings.send(op, { claim: attempt.entry.claim, ...options }));
  }

  async #finish(attempt: Attempt<T>, result: unknown): Promise<void> {
    try {
      const { op, returns, ...options } = attempt.endingWith(result);
      if (returns) await this.#persist(() => attempt.storeReturned(returns));
      await this.#end(attempt, op, options);
      if (op === "ack") this.#tally.done++;
    } catch (error) {
      const isRefusal = error instanceof InvalidError || error instanceof LimitError || error instanceof NotFoundError;
      // Any other kind of error is the result's own, such as one that its `toJSON` throws.
      if (error instanceof TupledError && !isRefusal) throw error;
      await this.#fail(attempt, error, false);
    }
  }

  async #fail(attempt: Attempt<T>, error: unknown, retry: boolean): Promise<void> {
    // Every language's worker leaves a blank line between the message and the trace.
    const text = errorText(error, (text) => this.#session.withoutToken(text)).replace(/\n(?= +at )/, "\n\n");
    const next = retry ? { delay: error instanceof RetryError ? error.after : undefined } : { retry };
    this.#report(error, attempt);
    try {
      await this.#end(attempt, "fail", { error: text, ...next });
    } catch (refusal) {
      // The job would expire during the pause that its handler asked for.
      if (!(refusal instanceof InvalidError && error instanceof RetryError)) throw refusal;
      await this.#end(attempt, "fail", { error: text });
    }
    this.#tally.failed++;
  }

  #giveBack(): void {
    for (const attempt of this.#running) {
      this.#running.delete(attempt);
      const ending = attempt.isLost ? Promise.resolve() : this.#end(attempt, "release", {});
      attempt.lose(new LostError("the worker has stopped, and has given the job back"));
      void this.#settle(attempt, ending);
    }
  }

  #report(error: unknown, job?: RunningJob<T>): void {
    try {
      this.#onError(error, job);
    } catch (second) {
      log(second);
    }
  }
}

function log(error: unknown, job?: RunningJob<unknown>): void {
  if (job) console.error("tupled: attempt %d of %s (%s) failed:", job.attempt, job.id, job.entry.type, error);
  else console.error("tupled: %s", error);
}
