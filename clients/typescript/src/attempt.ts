// One run of a job in a worker. Most are short, so it makes no timer or signal until one is needed.

import { pauseFor } from "./abort.js";
import { milliseconds } from "./duration.js";
import type { ClaimedEntry, Data, Entry, Input, Json } from "./entry.js";
import { InvalidError, isPassing, LimitError, LostError } from "./errors.js";
import { withInputs } from "./inputs.js";
import { Job, mark } from "./job.js";
import { parse, stringify, type Verbatim, verbatimData } from "./json.js";
import { overdue, overTime } from "./lease.js";
import { digestOf, type Progress, pack, type Returned, unpack } from "./progress.js";
import { decode, type Session } from "./session.js";

/** What a worker's handler is given. */
export interface RunningJob<T = Data> {
  readonly id: string;
  /** With results in the places of the jobs that it was submitted with. */
  readonly data: T;
  /** From 1. */
  readonly attempt: number;
  /** As it was claimed, with its `type`, `meta`, `body`, `inputs` and `fence`. */
  readonly entry: ClaimedEntry<unknown>;
  /** Aborts when the job is cancelled, its claim is lost, its `time_limit` ends, or its worker gives it back. */
  readonly signal: AbortSignal;
  /** The last progress that was stored, by this attempt or an earlier one. */
  readonly lastProgress: Json | undefined;
  /** Stores any JSON value, for `Job.progress`, followers and later attempts. */
  progress(value: unknown): Promise<void>;
  /** Runs the work at least once, and never again once its result is stored. Gives the result as JSON keeps it. */
  step<R>(name: string, work: () => R | Promise<R>): Promise<R>;
}

/** How a claim is to end, once the handler has returned. */
interface Ending {
  op: "ack" | "release";
  result?: unknown;
  needs?: unknown[];
  /** To be stored first. */
  returns?: Pick<Returned, "needs" | "value">;
}

export class Attempt<T> implements RunningJob<T> {
  readonly id: string;
  readonly attempt: number;
  readonly entry: ClaimedEntry<unknown>;
  data: T;
  readonly #session: Session;
  readonly #dataText: () => string;
  #grantedAt = performance.now();
  #isRenewing = false;
  /** Why the work should stop. */
  #loss: unknown;
  #stopper: AbortController | undefined;
  #timing: AbortController | undefined;
  #progress: Progress | undefined;
  /** Each store replaces the whole progress, so they go one at a time. */
  #lastStore: Promise<unknown> | undefined;

  /** `dataText` gives the data as the server spelled it. */
  constructor(session: Session, entry: ClaimedEntry<unknown>, dataText: () => string) {
    this.#session = session;
    this.#dataText = dataText;
    this.id = entry.id;
    this.attempt = entry.attempts ?? 1;
    this.entry = entry;
    this.data = entry.data as T;
  }

  /** Whether its handler has returned jobs in an earlier claim, and so does not run again. */
  get hasReturned(): boolean {
    return this.entry.progress !== undefined && this.#stored.returns !== undefined;
  }

  /** If the result has jobs in it, the job waits for them, and ties up no worker meanwhile. */
  endingWith(result: unknown): Ending {
    const earlier = this.#progress?.returns;
    if (earlier) return this.#collect(earlier);
    if (result === undefined) return { op: "ack" };
    const { text, needs } = mark(result, "result", this.#session.space);
    if (needs.length === 0) return { op: "ack", result: text };
    return { op: "release", needs, returns: { needs, value: text } };
  }

  async storeReturned(returned: Pick<Returned, "needs" | "value">): Promise<void> {
    // As it now stands, since the handler may have changed it.
    const shown = (await this.#session.requestText("show", { id: this.id })) as string;
    const digest = digestOf((verbatimData(shown)[0] as Verbatim).text);
    const returns = { ...returned, version: decode<Entry>(shown).version, digest };
    return this.#store((stored) => ({ ...stored, returns }));
  }

  #collect(returns: Returned): Ending {
    const inputs = this.#inputsFor(returns);
    // The worker was lost between storing what the handler returned and waiting for it.
    if (!inputs) return { op: "release", needs: returns.needs };
    return { op: "ack", result: withInputs(returns.value, inputs) ?? undefined };
  }

  /** Gives undefined unless the job has waited for what it returned. */
  #inputsFor({ needs }: Returned): Input[] | undefined {
    const byId = new Map<unknown, Input>(this.entry.inputs?.map((input) => [input.id, input]));
    const inputs = needs.flatMap((id) => byId.get(id) ?? []);
    return inputs.length === needs.length ? inputs : undefined;
  }

  /** False if the job has been given other data or other needs since, and so is to run afresh. */
  #holds(returns: Returned): boolean {
    if (returns.version === this.entry.version) return true;
    return this.#inputsFor(returns) !== undefined && returns.digest === digestOf(this.#dataText());
  }

  /** Throws if the data cannot be given its inputs. */
  begin(): void {
    const { data, inputs, progress, time_limit } = this.entry;
    const { returns } = unpack(progress);
    const returned = new Set(returns?.needs);
    if (returns && (inputs?.some(({ id }) => returned.has(id)) ?? true)) this.data = withInputs(data, null) as T;
    else if (inputs) this.data = withInputs(data, inputs) as T;
    if (time_limit === undefined) return;
    this.#timing = new AbortController();
    const { signal } = this.#timing;
    void pauseFor(milliseconds(time_limit, "time_limit"), signal).then(() => {
      if (!signal.aborted) this.lose(overTime(time_limit));
    });
  }

  end(): void {
    this.#timing?.abort(null);
  }

  get signal(): AbortSignal {
    this.#stopper ??= new AbortController();
    if (this.isLost) this.#stopper.abort(this.#loss);
    return this.#stopper.signal;
  }

  get isLost(): boolean {
    return this.#loss !== undefined;
  }

  lose(reason: unknown): void {
    this.#loss ??= reason;
    this.#stopper?.abort(this.#loss);
    this.end();
  }

  /** For the worker to call at least three times in each lease. */
  keepClaim(lease: number): void {
    // Work that never looks at its signal goes on through an outage, and its ack may yet succeed.
    if (this.#stopper && performance.now() - this.#grantedAt >= lease) this.lose(overdue());
    if (this.isLost || this.#isRenewing) return;
    this.#isRenewing = true;
    void this.#renew()
      .catch((error: unknown) => isPassing(error) || error instanceof LimitError || this.lose(error))
      .finally(() => {
        this.#isRenewing = false;
      });
  }

  async #renew(progress?: unknown): Promise<void> {
    const askedAt = performance.now();
    await this.#session.request("renew", { claim: this.entry.claim, progress });
    this.#grantedAt = Math.max(this.#grantedAt, askedAt);
  }

  get #stored(): Progress {
    if (!this.#progress) {
      const { returns, ...rest } = unpack(this.entry.progress);
      this.#progress = returns && this.#holds(returns) ? { ...rest, returns } : rest;
    }
    return this.#progress;
  }

  get lastProgress(): Json | undefined {
    return this.#stored.value;
  }

  /** The methods are bound, so that a handler can destructure them. */
  readonly progress = (given: unknown): Promise<void> => {
    const value = asJson(given, "progress");
    const storing = this.#store((stored) => ({ ...stored, value }));
    // A handler need not await its progress, and must not bring the process down if the job is cancelled meanwhile.
    storing.catch(() => {});
    return storing;
  };

  readonly step = async <R>(name: string, work: () => R | Promise<R>): Promise<R> => {
    if (typeof name !== "string" || typeof work !== "function")
      throw new InvalidError("step needs a name and a function");
    if (!this.#stored.steps.has(name)) {
      if (this.isLost) throw this.#loss;
      const result = asJson(await work(), `the result of step ${name}`);
      await this.#store((stored) => ({ ...stored, steps: new Map(stored.steps).set(name, result) }));
    }
    return structuredClone(this.#stored.steps.get(name)) as R;
  };

  /** Resolves once no progress is on its way. */
  get stores(): Promise<unknown> | undefined {
    return this.#lastStore;
  }

  #store(change: (stored: Progress) => Progress): Promise<void> {
    const storing = Promise.resolve(this.#lastStore).then(async () => {
      const changed = change(this.#stored);
      await this.#renew(pack(changed));
      this.#progress = changed;
    });
    this.#lastStore = storing.catch((error: unknown) => error instanceof LostError && this.lose(error));
    return storing;
  }
}

function asJson(value: unknown, place: string): Json {
  const refuseJobs = (part: object): object => {
    if (!(part instanceof Job)) return part;
    throw new InvalidError(`${place} holds a job's handle; store its id, and get it back with space.job(id)`);
  };
  return parse(stringify(value ?? null, place, false, refuseJobs));
}
