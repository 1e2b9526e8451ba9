/// <reference lib="esnext.disposable" preserve="true" />

import { type CallResult, call } from "./call.js";
import { type Claim, makeClaim } from "./claim.js";
import type * as Reply from "./entry.js";
import type { ClaimedEntry, Data, Entry, Json, Ok } from "./entry.js";
import { InvalidError } from "./errors.js";
import { Follower } from "./follower.js";
import { type Job, Jobs } from "./job.js";
import { type Verbatim, verbatimData } from "./json.js";
import { Leases } from "./lease.js";
import { type ClaimRef, Operations, type PatternFor, tokenOf } from "./operations.js";
import type * as Given from "./options.js";
import type { ClaimOptions, CommonOptions, Endless, HoldOptions, Many, One, Pattern } from "./options.js";
import { Presence } from "./presence.js";
import { decode, type Session } from "./session.js";
import { type Matching, template } from "./template.js";
import { Transaction } from "./transaction.js";

const sessions = new WeakMap<Space, Session>();

/** For the classes that users make from a space. */
export function sessionOf(space: Space): Session {
  const session = sessions.get(space);
  if (!session) throw new InvalidError("this needs a space; pass the result of await connect(url)");
  return session;
}

/** A client of one space. Get one from `connect`, and share it freely: a wait never delays its other calls. */
export class Space extends Operations {
  readonly name: string;
  readonly #session: Session;
  readonly #leases: Leases;
  readonly #jobs: Jobs;
  /** False if it is `main` only because nothing names another. */
  readonly #isNamed: boolean;

  constructor(session: Session, isNamed: boolean) {
    super();
    this.name = session.space;
    this.#session = session;
    this.#leases = new Leases(session);
    this.#jobs = new Jobs(session);
    this.#isNamed = isNamed;
    sessions.set(this, session);
  }

  protected send<T>(op: string, operands: object, options?: object, ended: string[] = []): Promise<T> {
    return this.#leases.endWith(ended, this.#session.request<T>(op, operands, options));
  }

  /** Hides a matching entry for a lease that renews itself. Gives null if `wait` runs out, and an array with `limit`. */
  claim<T = Data>(type: string, pattern?: PatternFor<T>, options?: ClaimOptions & One & Endless): Promise<Claim<T>>;
  claim<T = Data>(type: string, pattern: PatternFor<T>, options: ClaimOptions & One): Promise<Claim<T> | null>;
  claim<T = Data>(type: string, pattern: PatternFor<T>, options: ClaimOptions & Many & Endless): Promise<Claim<T>[]>;
  claim<T = Data>(type: string, pattern: PatternFor<T>, options: ClaimOptions & Many): Promise<Claim<T>[] | null>;
  async claim(type: string, ...rest: Matching<unknown, ClaimOptions>): Promise<unknown> {
    const { renew = true, ...options } = rest[1] ?? {};
    const reply = await this.#session.requestText("claim", template("claim", type, rest), options);
    if (reply === null) return null;
    const found = decode<ClaimedEntry | ClaimedEntry[]>(reply);
    let written: Verbatim[] | undefined;
    const adopt = (entry: ClaimedEntry, position: number): Claim =>
      makeClaim(this.#session, entry, this.#leases.start(entry.claim, options.lease, renew, entry.time_limit), () => {
        written ??= verbatimData(reply);
        return written[position];
      });
    return Array.isArray(found) ? found.map(adopt) : adopt(found, 0);
  }

  /** Claims one entry after another, until `wait` runs out with none. Each is claimed only when it is asked for. */
  async *claims<T = Data>(
    type: string,
    ...rest: Matching<PatternFor<T>, ClaimOptions & One & { request_id?: undefined }>
  ): AsyncGenerator<Claim<T>, void> {
    for (;;) {
      const claim = await this.claim<T>(type, ...(rest as [PatternFor<T>, ClaimOptions & One]));
      if (claim === null) return;
      yield claim;
    }
  }

  /** Extends the lease of a claim or a transaction. */
  async renew(claim: ClaimRef, options: Given.RenewOptions = {}): Promise<{ lease_until: string }> {
    const renewed = await this.send<{ lease_until: string }>("renew", { claim: tokenOf(claim) }, options);
    if (options.lease !== undefined) this.#leases.get(tokenOf(claim))?.resize(options.lease);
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

  /**
   * Writes a job for a `Worker`, with 3 attempts and a record that lasts a day unless told otherwise.
   * Jobs inside the data become its needs, and reach the worker as their results.
   */
  submit<Result = Json>(type: string, data: object = {}, options: Given.SubmitOptions = {}): Promise<Job<Result>> {
    return this.#jobs.submit(type, data, options);
  }

  /** The handle of a job that was submitted elsewhere. */
  job<Result = Json>(id: string): Job<Result> {
    return this.#jobs.handle(id);
  }

  /** Waits until an entry with a `record_ttl` has gone or is dead, and gives its record. Null if `wait` runs out. */
  outcome<T = Data>(id: string, options?: Given.OutcomeOptions & Endless): Promise<Entry<T>>;
  outcome<T = Data>(id: string, options: Given.OutcomeOptions): Promise<Entry<T> | null>;
  outcome(id: string, options?: Given.OutcomeOptions): Promise<unknown> {
    return this.send("outcome", { id }, options);
  }

  /** Gets an entry by its id, in any state, or its record. */
  show<T = Data>(id: string, options?: Given.ShowOptions): Promise<Entry<T>> {
    return this.send("show", { id }, options);
  }

  /** Gets one page of matching entries, oldest first. */
  list<T = Data>(type: string, ...rest: Matching<PatternFor<T>, Given.ListOptions>): Promise<Reply.Page<T>> {
    return this.match("list", type, rest);
  }

  /** Goes through every page of `list`. */
  async *entries<T = Data>(
    type: string,
    ...rest: Matching<PatternFor<T>, Given.ListOptions>
  ): AsyncGenerator<Entry<T>, void> {
    const [operands, options = {}] = [template("list", type, rest), rest[1]];
    for (let after: string | undefined | null = options.after; after !== null; ) {
      const page: Reply.Page<T> = await this.send("list", operands, { ...options, after });
      yield* page.entries;
      after = page.next ?? null;
    }
  }

  count(type: string, ...rest: Matching<Pattern, Given.CountOptions>): Promise<Reply.Count> {
    return this.match("count", type, rest);
  }

  /** Removes every matching entry. */
  purge(type: string, ...rest: Matching<Pattern, Given.PurgeOptions>): Promise<Reply.Count> {
    return this.match("purge", type, rest);
  }

  /** Makes matching dead entries ready again. */
  retry(type: string, ...rest: Matching<Pattern, Given.RetryOptions>): Promise<Reply.Count> {
    return this.match("retry", type, rest);
  }

  /** Iterates over the changes in linked spaces too, or in the one that is named. */
  follow<T = Data>(
    type: string,
    pattern: PatternFor<T>,
    options: Given.FollowOptions & Given.Scoped,
  ): Follower<T, "synced" | "gap">;
  /** Iterates over the changes to matching entries, from now unless given `after`. */
  follow<T = Data>(type: string, ...rest: Matching<PatternFor<T>, Given.FollowOptions>): Follower<T>;
  follow(type: string, ...rest: Matching<unknown, Given.FollowOptions>): Follower<unknown, string> {
    return new Follower(this.#session, template("follow", type, rest), rest[1] ?? {});
  }

  /** Gets one batch of the changes that `follow` iterates over. It waits only if given `wait`. */
  changes<T = Data>(
    type: string,
    pattern: PatternFor<T>,
    options: Given.ChangesOptions & Given.Scoped,
  ): Promise<Reply.Changes<T, "synced" | "gap">>;
  changes<T = Data>(type: string, ...rest: Matching<PatternFor<T>, Given.ChangesOptions>): Promise<Reply.Changes<T>>;
  changes(type: string, ...rest: Matching<unknown, Given.ChangesOptions>): Promise<unknown> {
    return this.match("follow", type, rest);
  }

  /** Opens a transaction. */
  async begin(options: Given.BeginOptions = {}): Promise<Transaction> {
    const { txn } = await this.send<{ txn: string }>("begin", {}, options);
    return new Transaction(this.#session, this.#leases, txn, options.lease);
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
    const { pattern, ...options } = { pattern: {}, ...given, counted: false };
    // A subtype would be a different lock.
    const lock = await this.claim(typeof name === "string" ? `=${name}` : name, pattern, options);
    if (lock === null) return null;
    const lease = this.#leases.get(lock.claim);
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

  /** Writes a request and takes its result. Gives null if `wait` runs out, and throws if the request fails. */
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
  explain(type: string, ...rest: Matching<Pattern, Given.ExplainOptions>): Promise<Reply.Explanation> {
    return this.match("explain", type, rest);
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

  /** Lists the open transactions. It needs the permission `admin`. */
  transactions(options?: CommonOptions): Promise<{ transactions: Reply.OpenTransaction[] }> {
    return this.send("transactions", {}, options);
  }

  stats(options?: CommonOptions): Promise<Reply.Stats> {
    return this.send("stats", {}, options);
  }

  /** Removes the space and all that is in it. It is refused unless the URL or the option `space` named the space. */
  async drop(options?: CommonOptions): Promise<Ok> {
    if (!this.#isNamed) throw new InvalidError("drop needs its space named; end the URL with the name, such as /main");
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
