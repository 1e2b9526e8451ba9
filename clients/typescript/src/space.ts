/// <reference lib="esnext.disposable" preserve="true" />

import { type CallResult, call } from "./call.js";
import { type Claim, makeClaim } from "./claim.js";
import type * as Reply from "./entry.js";
import type { ClaimedEntry, Data, Entry, Ok } from "./entry.js";
import { InvalidError } from "./errors.js";
import { Follower } from "./follower.js";
import type { Json } from "./json.js";
import { Lease } from "./lease.js";
import { type ClaimRef, ending, Operations, type PatternFor, tokenOf } from "./operations.js";
import type * as Given from "./options.js";
import type { ClaimOptions, CommonOptions, Endless, HoldOptions, Many, One, Pattern } from "./options.js";
import { Presence } from "./presence.js";
import type { Session } from "./session.js";
import { Transaction } from "./transaction.js";

/** A client of one space. Get one from `connect`, and share it freely: a wait never delays its other calls. */
export class Space extends Operations {
  readonly name: string;
  readonly #session: Session;

  constructor(session: Session) {
    super();
    this.name = session.space;
    this.#session = session;
  }

  protected send<T>(op: string, operands: object, options?: object, ended: string[] = []): Promise<T> {
    return ending(this.#session, ended, this.#session.request<T>(op, operands, options));
  }

  /** Hides a matching entry for a lease that renews itself. Gives null if `wait` runs out, and an array with `limit`. */
  claim<T = Data>(type: string, pattern?: PatternFor<T>, options?: ClaimOptions & One & Endless): Promise<Claim<T>>;
  claim<T = Data>(type: string, pattern: PatternFor<T>, options: ClaimOptions & One): Promise<Claim<T> | null>;
  claim<T = Data>(type: string, pattern: PatternFor<T>, options: ClaimOptions & Many & Endless): Promise<Claim<T>[]>;
  claim<T = Data>(type: string, pattern: PatternFor<T>, options: ClaimOptions & Many): Promise<Claim<T>[] | null>;
  async claim(type: string, pattern: unknown = {}, { renew = true, ...options }: ClaimOptions = {}): Promise<unknown> {
    const found = await this.send<ClaimedEntry | ClaimedEntry[] | null>("claim", { type, pattern }, options);
    const adopt = (entry: ClaimedEntry): Claim =>
      makeClaim(this, entry, new Lease(this.#session, entry.claim, options.lease, renew));
    return Array.isArray(found) ? found.map(adopt) : found && adopt(found);
  }

  /** Claims one entry after another, until `wait` runs out with none. Each is claimed only when it is asked for. */
  async *claims<T = Data>(
    type: string,
    pattern?: PatternFor<T>,
    options: ClaimOptions & One & { request_id?: undefined } = {},
  ): AsyncGenerator<Claim<T>, void> {
    for (;;) {
      const claim = await this.claim<T>(type, pattern as PatternFor<T>, options);
      if (claim === null) return;
      yield claim;
    }
  }

  /** Extends the lease of a claim or a transaction. */
  async renew(claim: ClaimRef, options: Given.LeaseOptions = {}): Promise<{ lease_until: string }> {
    const renewed = await this.send<{ lease_until: string }>("renew", { claim: tokenOf(claim) }, options);
    if (options.lease !== undefined) this.#session.leases.get(tokenOf(claim))?.resize(options.lease);
    return renewed;
  }

  /** Gives a claimed entry back without counting the attempt. */
  release(claim: ClaimRef, options?: Given.ReleaseOptions): Promise<Ok> {
    return this.send("release", { claim: tokenOf(claim) }, options, [tokenOf(claim)]);
  }

  /** Ends a claim as a failed attempt. */
  fail(claim: ClaimRef, options?: Given.FailOptions): Promise<{ state: Reply.State }> {
    return this.send("fail", { claim: tokenOf(claim) }, options, [tokenOf(claim)]);
  }

  /** Gets an entry by its id, in any state. */
  show<T = Data>(id: string, options?: Given.ShowOptions): Promise<Entry<T>> {
    return this.send("show", { id }, options);
  }

  /** Gets one page of matching entries, oldest first. */
  list<T = Data>(type: string, pattern?: PatternFor<T>, options?: Given.ListOptions): Promise<Reply.Page<T>> {
    return this.send("list", template(type, pattern), options);
  }

  /** Goes through every page of `list`. */
  async *entries<T = Data>(
    type: string,
    pattern?: PatternFor<T>,
    options: Given.ListOptions = {},
  ): AsyncGenerator<Entry<T>, void> {
    for (let after: string | undefined | null = options.after; after !== null; ) {
      const page: Reply.Page<T> = await this.list<T>(type, pattern, { ...options, after });
      yield* page.entries;
      after = page.next ?? null;
    }
  }

  count(type: string, pattern?: Pattern, options?: Given.CountOptions): Promise<Reply.Count> {
    return this.send("count", template(type, pattern), options);
  }

  /** Removes every matching entry. */
  purge(type: string, pattern?: Pattern, options?: Given.PurgeOptions): Promise<Reply.Count> {
    return this.send("purge", template(type, pattern), options);
  }

  /** Makes matching dead entries ready again. */
  retry(type: string, pattern?: Pattern, options?: Given.RetryOptions): Promise<Reply.Count> {
    return this.send("retry", template(type, pattern), options);
  }

  /** Iterates over the changes to matching entries, from now unless given `after`. */
  follow<T = Data>(type: string, pattern?: PatternFor<T>, options: Given.FollowOptions = {}): Follower<T> {
    return new Follower(this.#session, template(type, pattern), options);
  }

  /** Gets one batch of the changes that `follow` iterates over. It waits only if given `wait`. */
  changes<T = Data>(type: string, pattern?: PatternFor<T>, options?: Given.ChangesOptions): Promise<Reply.Changes<T>> {
    return this.send("follow", template(type, pattern), options);
  }

  /** Opens a transaction. */
  async begin(options: Given.BeginOptions = {}): Promise<Transaction> {
    const { txn } = await this.send<{ txn: string }>("begin", {}, options);
    return new Transaction(this.#session, txn, options.lease);
  }

  /** Commits a transaction by its token. */
  commit(txn: string, options?: CommonOptions): Promise<Ok> {
    return this.send("commit", { txn }, options, [txn]);
  }

  /** Aborts a transaction by its token. */
  abort(txn: string, options?: CommonOptions): Promise<Ok> {
    return this.send("abort", { txn }, options, [txn]);
  }

  /** Runs the work in a transaction, which commits if it returns and aborts if it throws. */
  async transaction<R>(work: (txn: Transaction) => R | Promise<R>, options?: Given.BeginOptions): Promise<R> {
    return (await this.begin(options)).run(work);
  }

  /** Runs the work while holding the lock whose entry has the type `name`. Gives null if `wait` runs out. */
  hold<R>(name: string, work: (lock: Claim) => R | Promise<R>, options?: HoldOptions & Endless): Promise<R>;
  hold<R>(name: string, work: (lock: Claim) => R | Promise<R>, options: HoldOptions): Promise<R | null>;
  async hold<R>(name: string, work: (lock: Claim) => R | Promise<R>, given: HoldOptions = {}): Promise<R | null> {
    if (typeof work !== "function") throw new InvalidError("hold needs a function to run while it has the lock");
    const { pattern = {}, ...options } = given;
    // A subtype would be a different lock.
    const lock = await this.claim(typeof name === "string" ? `=${name}` : name, pattern, options);
    if (lock === null) return null;
    const lease = this.#session.leases.get(lock.claim);
    try {
      const result = await work(lock);
      lease?.throwIfLost();
      if (!lease?.isOver) await lock.release();
      return result;
    } finally {
      // The work's own error matters more, and a lock that cannot be released lapses.
      if (!lease?.isOver) await lock.release().catch(() => {});
      lease?.end();
    }
  }

  /** Writes a request and takes its result. Gives null if `wait` runs out, and throws if the request dies. */
  call<Output = Json>(
    type: string,
    data: object,
    options: Given.CallOptions & Endless,
  ): Promise<Entry<CallResult<Output>>>;
  call<Output = Json>(
    type: string,
    data: object,
    options: Given.CallOptions,
  ): Promise<Entry<CallResult<Output>> | null>;
  call(type: string, data: object, options: Given.CallOptions): Promise<unknown> {
    return call(this.#session, type, data, options);
  }

  /** Writes a keyed entry and keeps it from expiring, until `leave`, `close` or the signal. */
  presence<T extends object = Data>(
    type: string,
    key: string,
    data: T,
    options: Given.PresenceOptions = {},
  ): Promise<Presence<T>> {
    return Presence.start(this.#session, type, key, data, options);
  }

  /** Ends the wait that has this `request_id`, or undoes its take or claim. */
  cancel(requestId: string, options?: Omit<CommonOptions, "request_id">): Promise<Ok> {
    return this.send("cancel", { request_id: requestId }, options);
  }

  /** Says how many entries match, and why the nearest ones do not. */
  explain(type: string, pattern?: Pattern, options?: Given.ExplainOptions): Promise<Reply.Explanation> {
    return this.send("explain", template(type, pattern), options);
  }

  /** Runs SPARQL over the space's graphs. With `wait`, waits for a solution, and gives null if none comes. */
  query(sparql: string, options?: Given.QueryOptions & Endless): Promise<Reply.QueryResult>;
  query(sparql: string, options: Given.QueryOptions): Promise<Reply.QueryResult | null>;
  query(sparql: string, options?: Given.QueryOptions): Promise<unknown> {
    return this.send("query", { sparql }, options);
  }

  waiters(options?: CommonOptions): Promise<{ waiters: Reply.Waiter[] }> {
    return this.send("waiters", {}, options);
  }

  stats(options?: CommonOptions): Promise<Reply.Stats> {
    return this.send("stats", {}, options);
  }

  /** Removes the space and all that is in it. */
  drop(options?: CommonOptions): Promise<Ok> {
    return this.send("drop", {}, options);
  }

  /** Lists the server's spaces. */
  spaces(options?: CommonOptions): Promise<{ spaces: Reply.SpaceSize[] }> {
    return this.send("spaces", {}, options);
  }

  /** Cancels waits, ends presences, stops renewing, and lets other calls finish. */
  close(): Promise<void> {
    return this.#session.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

function template(type: string, pattern: unknown = {}): object {
  return { type, pattern };
}
