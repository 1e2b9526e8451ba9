import type { Acked, ClaimedEntry, Data, Entry, Ok, StepResult, Written } from "./entry.js";
import type {
  AckOptions,
  AtomicOptions,
  DeleteOptions,
  Endless,
  Many,
  One,
  Patch,
  Pattern,
  ReadOptions,
  Step,
  TakeOptions,
  UpdateOptions,
  WriteOptions,
} from "./options.js";
import { type Matching, template } from "./template.js";

/** A claim, or its token. */
export type ClaimRef = string | Pick<ClaimedEntry, "claim">;

export function tokenOf(claim: ClaimRef): string {
  return typeof claim === "string" ? claim : claim?.claim;
}

/** A pattern does not decide the type of the entries that it finds. */
export type PatternFor<T> = Pattern<NoInfer<T>>;

/** The operations that work both on a space and inside a transaction. */
export abstract class Operations {
  /** Sends a request which, if it succeeds, ends these claims. */
  protected abstract send<T>(op: string, operands: object, options?: object, acked?: string[]): Promise<T>;

  protected async match<T>(op: string, type: string, rest: Matching<unknown, object>): Promise<T> {
    return this.send(op, template(op, type, rest), rest[1]);
  }

  /** Puts an entry into the space. With `format`, the data is RDF text. */
  write<T extends object | string = object | string>(type: string, data: T, options?: WriteOptions): Promise<Written> {
    return this.send("write", { type, data }, options);
  }

  /** Gets a matching entry and leaves it in place. Gives null if `wait` runs out, and an array with `limit`. */
  read<T = Data>(type: string, pattern?: PatternFor<T>, options?: ReadOptions & One & Endless): Promise<Entry<T>>;
  read<T = Data>(type: string, pattern: PatternFor<T>, options: ReadOptions & One): Promise<Entry<T> | null>;
  read<T = Data>(type: string, pattern: PatternFor<T>, options: ReadOptions & Many & Endless): Promise<Entry<T>[]>;
  read<T = Data>(type: string, pattern: PatternFor<T>, options: ReadOptions & Many): Promise<Entry<T>[] | null>;
  read(type: string, ...rest: Matching<unknown, ReadOptions>): Promise<unknown> {
    return this.match("read", type, rest);
  }

  /** Removes a matching entry and returns it. Gives null if `wait` runs out, and an array with `limit`. */
  take<T = Data>(type: string, pattern?: PatternFor<T>, options?: TakeOptions & One & Endless): Promise<Entry<T>>;
  take<T = Data>(type: string, pattern: PatternFor<T>, options: TakeOptions & One): Promise<Entry<T> | null>;
  take<T = Data>(type: string, pattern: PatternFor<T>, options: TakeOptions & Many & Endless): Promise<Entry<T>[]>;
  take<T = Data>(type: string, pattern: PatternFor<T>, options: TakeOptions & Many): Promise<Entry<T>[] | null>;
  take(type: string, ...rest: Matching<unknown, TakeOptions>): Promise<unknown> {
    return this.match("take", type, rest);
  }

  /** Changes an entry's data with a JSON Merge Patch. */
  update<T = Data>(id: string, patch: Patch<NoInfer<T>>, options?: UpdateOptions): Promise<Entry<T>> {
    return this.send("update", { id, patch }, options);
  }

  /** Removes an entry, even while it is claimed. */
  delete(id: string, options?: DeleteOptions): Promise<Ok> {
    return this.send("delete", { id }, options);
  }

  /** Finishes a claim. Its entry is removed, unless it was replaced meanwhile and so runs `again`. */
  ack(claim: ClaimRef, options?: AckOptions): Promise<Acked> {
    return this.send("ack", { claim: tokenOf(claim) }, options, [tokenOf(claim)]);
  }

  /** Runs the steps all or not at all, once all can succeed. A claim made by a step does not renew itself. */
  atomic<Results extends unknown[] = StepResult[]>(steps: Step[], options?: AtomicOptions & Endless): Promise<Results>;
  atomic<Results extends unknown[] = StepResult[]>(steps: Step[], options: AtomicOptions): Promise<Results | null>;
  atomic(steps: Step[], options?: AtomicOptions): Promise<unknown> {
    return this.send("atomic", { steps }, options, Array.isArray(steps) ? steps.flatMap(claimEndedBy) : []);
  }
}

function claimEndedBy(step: Step): string[] {
  return step?.op === "ack" || step?.op === "release" || step?.op === "fail" ? [step.claim] : [];
}
