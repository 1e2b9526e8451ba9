// Submitting jobs, and their handles.

import { Batcher } from "./batch.js";
import type { Count, Data, Entry, Json, Written } from "./entry.js";
import { InvalidError, JobFailedError, UnfinishedError } from "./errors.js";
import { isMarker } from "./inputs.js";
import { stringify, Verbatim } from "./json.js";
import type { ResultOptions, SubmitOptions } from "./options.js";
import { type Known, Outcomes } from "./outcomes.js";
import { unpack } from "./progress.js";
import { needed } from "./request.js";
import type { Session } from "./session.js";

/** A step cannot have the first four. With the others order matters, and a refused batch is sent again later. */
const SENT_ALONE = ["signal", "request_id", "txn", "as", "lane", "key"] as const;

/** A submitted job. Put it in another job's data to make that job wait for its result. */
export class Job<Result = Json> {
  readonly id: string;
  readonly #session: Session;
  readonly #outcomes: Outcomes;
  readonly #known: Known | undefined;

  constructor(session: Session, outcomes: Outcomes, id: string, known?: Known) {
    this.id = id;
    this.#session = session;
    this.#outcomes = outcomes;
    this.#known = known;
  }

  /** The name of its space. */
  get space(): string {
    return this.#session.space;
  }

  /** Waits for its result. Throws `JobFailedError` unless it ends `done`, and `UnfinishedError` if `wait` runs out. */
  result(options: ResultOptions = {}): Promise<Result> {
    return this.outcome(options).then((entry) => {
      if (entry === null) throw new UnfinishedError(`the job ${this.id} has not finished within ${options.wait}`);
      if (entry.state !== "done") throw new JobFailedError(entry);
      return (entry.result ?? null) as Result;
    });
  }

  /** Waits until it has ended in any way, and gives its record or dead entry. Gives null if `wait` runs out. */
  outcome(options: ResultOptions = {}): Promise<Entry | null> {
    return this.#outcomes.wait(this.id, this.#known, options);
  }

  /** Gets its entry or record as it is now. */
  show<T = Data>(): Promise<Entry<T>> {
    return this.#session.request("show", { id: this.id });
  }

  /** Gets the last progress that a worker stored, if any. */
  async progress(): Promise<Json | undefined> {
    return unpack((await this.show()).progress).value;
  }

  /** Removes it, even while it runs. Gives false if it had gone already, and then leaves its record. */
  async cancel(): Promise<boolean> {
    return (await this.#session.request<Count>("purge", { type: "*", pattern: {}, id: this.id })).count > 0;
  }
}

/** What the jobs of one client share. */
export class Jobs {
  readonly #session: Session;
  readonly #writes: Batcher;
  readonly #outcomes: Outcomes;

  constructor(session: Session) {
    this.#session = session;
    this.#writes = new Batcher(session);
    this.#outcomes = new Outcomes(session);
  }

  handle<Result>(id: string, known?: Known): Job<Result> {
    return new Job(this.#session, this.#outcomes, id, known);
  }

  async submit<Result>(type: string, given: object, options: SubmitOptions): Promise<Job<Result>> {
    this.#session.closing.throwIfAborted();
    const named = options.needs ?? [];
    if (!Array.isArray(named)) throw new InvalidError("needs must be an array of jobs or ids");
    const { text: data, needs } = mark(given, "data", this.#session.space, named);
    const { max_attempts = 3, record_ttl = "1d" } = options;
    const operands = { type, data, needs: needs.length > 0 ? needs : undefined, max_attempts, record_ttl };
    const isAlone = SENT_ALONE.some((name) => options[name] !== undefined);
    // With a key or a request id, the write may name a job that ended long ago.
    const era = isAlone ? undefined : this.#outcomes.era(type);
    const { id, consumed } = await (isAlone
      ? this.#session.request<Written>("write", operands, options)
      : this.#writes.send<Written>("write", { ...options, ...operands }));
    return this.handle(id, options.to === undefined && !consumed ? { type, era } : undefined);
  }
}

/** A value as JSON, with a marker in the place of each of its jobs. */
export interface Marked {
  text: Verbatim;
  /** The ids that the markers count through. */
  needs: unknown[];
}

/** The value's jobs are added to the needs that are `named`. */
export function mark(value: unknown, place: string, space: string, named: readonly unknown[] = []): Marked {
  const positions = new Map<unknown, number>();
  const positionOf = (need: unknown): number => {
    if (need instanceof Job && need.space !== space) {
      throw new InvalidError(`the job ${need.id} is in the space ${need.space}; a job can need only its own space's`);
    }
    const id = needed(need);
    if (!positions.has(id)) positions.set(id, positions.size);
    return positions.get(id) as number;
  };
  for (const need of named) positionOf(need);
  let hasLookalike = false;
  const text = stringify(value, place, false, (part) => {
    if (part instanceof Job) return new Verbatim(`{"$input":${positionOf(part)}}`);
    hasLookalike ||= isMarker(part);
    return part;
  });
  if (hasLookalike && positions.size > 0) {
    throw new InvalidError("in a job with needs, an object with only $input or $inputs marks a result; rename it");
  }
  return { text: new Verbatim(text), needs: [...positions.keys()] };
}
