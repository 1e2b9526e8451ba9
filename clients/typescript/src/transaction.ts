/// <reference lib="esnext.disposable" preserve="true" />

import type { Duration } from "./duration.js";
import type { Lease, Leases } from "./lease.js";
import { Operations } from "./operations.js";
import type { CommonOptions } from "./options.js";
import type { Session } from "./session.js";

/** An open transaction, which renews its own lease. It sees its own changes; others see them at `commit`. */
export class Transaction extends Operations {
  /** The token, for the option `txn`. */
  readonly txn: string;
  readonly #session: Session;
  readonly #leases: Leases;
  readonly #lease: Lease;
  readonly #acked: string[] = [];

  constructor(session: Session, leases: Leases, txn: string, lease: Duration | undefined) {
    super();
    this.txn = txn;
    this.#session = session;
    this.#leases = leases;
    this.#lease = leases.start(txn, lease);
  }

  /** Aborts if the transaction is lost, as it is when the server restarts. */
  get signal(): AbortSignal {
    return this.#lease.lost;
  }

  protected async send<T>(op: string, operands: object, options?: object, acked: string[] = []): Promise<T> {
    const result = await this.#session.request<T>(op, { ...operands, txn: this.txn }, options);
    if (result !== null) this.#acked.push(...acked);
    return result;
  }

  /** Runs the work. Commits if it returns and aborts if it throws, unless the work has ended the transaction. */
  async run<R>(work: (transaction: Transaction) => R | Promise<R>): Promise<R> {
    try {
      const result = await work(this);
      this.#lease.throwIfLost();
      if (!this.#lease.isOver) await this.commit();
      return result;
    } finally {
      await this.#abandon();
    }
  }

  async commit(options?: CommonOptions): Promise<void> {
    await this.#leases.endWith(this.#acked, this.#finish("commit", options));
  }

  async abort(options?: CommonOptions): Promise<void> {
    await this.#finish("abort", options);
  }

  /** With `await using`, a transaction that is still open at the end of its block is aborted. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.#abandon();
  }

  #finish(op: string, options: CommonOptions | undefined): Promise<unknown> {
    // Even a failed commit ends it.
    return this.#lease.endWith(this.#session.request(op, { txn: this.txn }, options)).finally(() => this.#lease.end());
  }

  async #abandon(): Promise<void> {
    // If the abort cannot be sent, the lease lapses, with the same effect.
    if (!this.#lease.isOver) await this.abort().catch(() => {});
  }
}
