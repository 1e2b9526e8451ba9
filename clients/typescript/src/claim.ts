/// <reference lib="esnext.disposable" preserve="true" />

import type { ClaimedEntry, Data, Entry, State } from "./entry.js";
import { LostError } from "./errors.js";
import type { Lease } from "./lease.js";
import type {
  CommonOptions,
  FailOptions,
  LeaseOptions,
  NewEntry,
  Patch,
  ReleaseOptions,
  Step,
  UpdateOptions,
} from "./options.js";
import type { Space } from "./space.js";

/** A claimed entry that renews its own lease until it is acked, failed, released or lost. */
export type Claim<T = Data> = Readonly<ClaimedEntry<T>> & ClaimControls<T>;

export function makeClaim<T>(space: Space, entry: ClaimedEntry<T>, lease: Lease): Claim<T> {
  // A member that a later server adds must not hide a method.
  const members = Object.entries(entry).filter(([name]) => !(name in ClaimControls.prototype));
  return Object.assign(new ClaimControls<T>(space, entry, lease), Object.fromEntries(members) as typeof entry);
}

const LONGEST_ERROR = 2000;

export class ClaimControls<T> {
  readonly #space: Space;
  readonly #entry: ClaimedEntry<T>;
  readonly #lease: Lease;

  constructor(space: Space, entry: ClaimedEntry<T>, lease: Lease) {
    this.#space = space;
    this.#entry = entry;
    this.#lease = lease;
  }

  /** Aborts when the claim is lost, because its entry was deleted or its lease ran out unrenewed. Pass it to the work. */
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

  /** Removes the entry, and in the same atomic step writes any results. */
  async ack({ write = [], ...options }: CommonOptions & { write?: NewEntry[] } = {}): Promise<void> {
    const { claim } = this.#entry;
    if (write.length === 0) return void (await this.#end(this.#space.ack(claim, options)));
    const steps: Step[] = [{ op: "ack", claim }, ...write.map((entry): Step => ({ ...entry, op: "write" }))];
    await this.#end(this.#space.atomic(steps, { ...options, wait: 0 }));
  }

  /** Acks, and writes the result that `call` waits for. */
  reply(type: string, output: unknown, options: Omit<NewEntry, "type" | "data"> = {}): Promise<void> {
    const data = { job: this.#entry.id, input: this.#entry.data, output };
    return this.ack({ write: [{ ...options, type, data }] });
  }

  /** Ends the claim as a failed attempt. The error may be anything that was thrown. */
  fail(error?: unknown, options: Omit<FailOptions, "error"> = {}): Promise<{ state: State }> {
    const text = error === undefined ? undefined : errorText(error);
    return this.#end(this.#space.fail(this.#entry.claim, { ...options, error: text }));
  }

  /** Gives the entry back without counting the attempt. */
  async release(options?: ReleaseOptions): Promise<void> {
    await this.#end(this.#space.release(this.#entry.claim, options));
  }

  renew(options?: LeaseOptions): Promise<{ lease_until: string }> {
    return this.#space.renew(this.#entry.claim, options);
  }

  /** Changes the entry, but only while this claim holds. */
  update(patch: Patch<T>, options?: UpdateOptions): Promise<Entry<T>> {
    return this.#space.update<T>(this.#entry.id, patch, { ...options, claim: this.#entry.claim });
  }

  /** With `await using`, a claim that is still open at the end of its block counts as a failed attempt. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.#giveUp("the holder left without ending its claim");
  }

  async #end<R>(request: Promise<R>): Promise<R> {
    try {
      return await this.#lease.endWith(request);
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

/** Text that the server always accepts. */
function errorText(error: unknown): string {
  let text: string;
  try {
    text = String(error);
  } catch {
    text = "an error that has no text";
  }
  return text.slice(0, LONGEST_ERROR).replace(/\p{Surrogate}/gu, "\ufffd");
}
