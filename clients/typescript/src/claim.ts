/// <reference lib="esnext.disposable" preserve="true" />

import type { Acked, ClaimedEntry, Data, Entry, State } from "./entry.js";
import { LimitError, LostError, unless } from "./errors.js";
import { errorText } from "./failure.js";
import type { Lease } from "./lease.js";
import type {
  CommonOptions,
  FailOptions,
  NewEntry,
  Patch,
  ReleaseOptions,
  RenewOptions,
  Step,
  UpdateOptions,
} from "./options.js";
import type { Session } from "./session.js";

/** A claimed entry that renews its own lease until it is acked, failed, released or lost. */
export type Claim<T = Data> = Readonly<ClaimedEntry<T>> & ClaimControls<T>;

/** `written` gives the data as the server has it: `entry.data` has rounded its fractions, and the work may change it. */
export function makeClaim<T>(session: Session, entry: ClaimedEntry<T>, lease: Lease, written: () => unknown): Claim<T> {
  // A member that a later server adds must not hide a method.
  const members = Object.entries(entry).filter(([name]) => !(name in ClaimControls.prototype));
  const controls = new ClaimControls<T>(session, entry, lease, written);
  return Object.assign(controls, Object.fromEntries(members) as typeof entry);
}

export class ClaimControls<T> {
  readonly #session: Session;
  readonly #id: string;
  readonly #token: { claim: string };
  readonly #lease: Lease;
  readonly #written: () => unknown;

  constructor(session: Session, entry: ClaimedEntry<T>, lease: Lease, written: () => unknown) {
    this.#session = session;
    this.#id = entry.id;
    this.#token = { claim: entry.claim };
    this.#lease = lease;
    this.#written = written;
  }

  /** Aborts when the claim is lost, to a delete, its `time_limit`, or a lease that ran out unrenewed. Pass it to the work. */
  get signal(): AbortSignal {
    return this.#lease.lost;
  }

  get lost(): boolean {
    return this.signal.aborted;
  }

  /** Runs the work. Acks if it returns and fails the attempt if it throws, unless the work has ended the claim. */
  async run<R>(work: (claim: Claim<T>) => R | Promise<R>): Promise<R> {
    try {
      const result = await work(this as unknown as Claim<T>);
      this.#lease.throwIfLost();
      if (!this.#lease.isOver) await this.ack();
      return result;
    } catch (error) {
      await this.#giveUp(error);
      throw error;
    }
  }

  /** Finishes the entry, stores its `result`, and in the same atomic step writes any other entries. */
  async ack({
    write = [],
    result,
    ...options
  }: CommonOptions & { write?: NewEntry[]; result?: unknown } = {}): Promise<Acked> {
    if (write.length === 0) return this.#end("ack", { ...this.#token, result }, options);
    const steps: Step[] = [
      { op: "ack", ...this.#token, result },
      ...write.map((entry): Step => ({ ...entry, op: "write" })),
    ];
    return (await this.#end<[Acked]>("atomic", { steps }, { ...options, wait: 0 }))[0];
  }

  /** Acks, and writes the result that `call` waits for. If that is over a limit, its `input` is left out. */
  async reply(type: string, output: unknown = null, options: Omit<NewEntry, "type" | "data"> = {}): Promise<Acked> {
    const ackWith = (input: object): Promise<Acked> =>
      this.ack({ write: [{ ...options, type, data: { job: this.#id, ...input, output } }] });
    return (await unless(LimitError, ackWith({ input: this.#written() }))) ?? ackWith({ input_omitted: true });
  }

  /** Ends the claim as a failed attempt. The error may be anything that was thrown. */
  fail(error?: unknown, options: Omit<FailOptions, "error"> = {}): Promise<{ state: State }> {
    const text = error === undefined ? undefined : errorText(error, (text) => this.#session.withoutToken(text));
    return this.#end("fail", this.#token, { ...options, error: text });
  }

  /** Gives the entry back without counting the attempt. */
  async release(options?: ReleaseOptions): Promise<void> {
    await this.#end("release", this.#token, options);
  }

  /** Renews it now, for another `lease` or to store `progress`. */
  async renew(options: RenewOptions = {}): Promise<{ lease_until: string }> {
    const renewed = await this.#session.request<{ lease_until: string }>("renew", this.#token, options);
    if (options.lease !== undefined) this.#lease.resize(options.lease);
    return renewed;
  }

  /** Changes the entry, but only while this claim holds. */
  update(patch: Patch<T>, options?: UpdateOptions): Promise<Entry<T>> {
    return this.#session.request("update", { id: this.#id, patch, ...this.#token }, options);
  }

  /** With `await using`, a claim that is still open at the end of its block counts as a failed attempt. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.#giveUp("the holder left without ending its claim");
  }

  async #end<R>(op: string, operands: object, options?: object): Promise<R> {
    try {
      return await this.#lease.endWith(this.#session.request<R>(op, operands, options));
    } catch (error) {
      if (error instanceof LostError) this.#lease.lose(error);
      throw error;
    }
  }

  async #giveUp(error: unknown): Promise<void> {
    // If the failure cannot be reported, the lease lapses, which also counts the attempt.
    if (!this.#lease.isOver) await this.fail(error).catch(() => {});
    this.#lease.end();
  }
}
