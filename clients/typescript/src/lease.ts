import { onAbort, pause, pauseFor } from "./abort.js";
import { type Duration, milliseconds } from "./duration.js";
import { LostError } from "./errors.js";
import { Renewer } from "./renewer.js";
import type { Session } from "./session.js";

export const DEFAULT_LEASE = "30s";
/** Between renewals, so that the holder of a long lease still hears that its entry was deleted. */
const LONGEST_GAP = 10_000;

export const overdue = (): LostError =>
  new LostError("no renewal has reached the server for a whole lease, so it may have lapsed");

export const overTime = (limit: string): LostError => new LostError(`the time_limit of ${limit} has ended the claim`);

/** Keeps a claim or a transaction renewed until it ends. */
export class Lease {
  readonly #session: Session;
  readonly #token: string;
  readonly #ended = new AbortController();
  readonly #lost = new AbortController();
  readonly #renewer: Renewer;
  #renews = false;
  #grantedAt = performance.now();
  /** Work that never looks at `lost` goes on through an outage, and its ack may yet succeed. */
  #isWatched = false;
  /** Requests in flight that would end the lease, and so could make a renewal fail. */
  #ending: Promise<unknown> = Promise.resolve();

  constructor(session: Session, token: string, length: Duration | undefined) {
    this.#session = session;
    this.#token = token;
    this.#renewer = new Renewer(milliseconds(length ?? DEFAULT_LEASE, "lease"));
  }

  /** Aborts if the lease ends against the holder's will, or may have, since no renewal has got through. */
  get lost(): AbortSignal {
    this.#isWatched = true;
    this.#warnIfOverdue();
    return this.#lost.signal;
  }

  /** For the end of the work, which may have stopped short if it was told to. */
  throwIfLost(): void {
    this.#lost.signal.throwIfAborted();
  }

  get isOver(): boolean {
    return this.#ended.signal.aborted;
  }

  /** Notes that the holder has renewed it for another length of time. */
  resize(length: Duration): void {
    this.#renewer.restart(milliseconds(length, "lease"));
    this.#grantedAt = performance.now();
  }

  /** The server ends the claim after this long, whatever is renewed. */
  async limit(timeLimit: string): Promise<void> {
    await pauseFor(milliseconds(timeLimit, "time_limit"), this.#ended.signal);
    await this.#ending;
    this.lose(overTime(timeLimit));
  }

  /** Ends the lease if the request succeeds. Until then it is still renewed. */
  async endWith<T>(request: Promise<T>): Promise<T> {
    this.#ending = Promise.allSettled([this.#ending, request]);
    const result = await request;
    if (result !== null) this.end();
    return result;
  }

  end(): void {
    this.#ended.abort();
    this.#renewer.stop();
  }

  lose(reason: unknown): void {
    if (this.isOver) return;
    this.end();
    this.#lost.abort(reason);
  }

  #timeLeft(): number {
    return this.#grantedAt + this.#renewer.lifetime - performance.now();
  }

  #warnIfOverdue(): void {
    if (!this.#renews || !this.#isWatched || this.isOver || this.#timeLeft() > 0) return;
    this.#lost.abort(overdue());
  }

  async #renew(): Promise<void> {
    const askedAt = performance.now();
    const answered = new AbortController();
    const watch = async (): Promise<void> => {
      while (!answered.signal.aborted && this.#timeLeft() > 0) await pause(this.#timeLeft(), answered.signal);
      this.#warnIfOverdue();
    };
    void watch();
    try {
      await this.#session.request("renew", { claim: this.#token }, { signal: this.#ended.signal });
      this.#grantedAt = Math.max(this.#grantedAt, askedAt);
    } finally {
      answered.abort();
    }
  }

  /** Renews it until it ends. A claim outlasts a server that is down, so only a refusal loses it. */
  async keepRenewed(): Promise<void> {
    const { closing } = this.#session;
    this.#renews = true;
    const forget = onAbort(closing, () => this.lose(closing.reason));
    try {
      await this.#renewer.run(() => this.#renew(), LONGEST_GAP);
    } catch (refusal) {
      await this.#ending;
      this.lose(refusal);
    }
    forget();
  }
}

/** The claims and transactions that a client is renewing, by token. */
export class Leases {
  readonly #session: Session;
  readonly #renewed = new Map<string, Lease>();

  constructor(session: Session) {
    this.#session = session;
  }

  start(token: string, length: Duration | undefined, renews = true, timeLimit?: string): Lease {
    const lease = new Lease(this.#session, token, length);
    if (!renews) return lease;
    this.#renewed.set(token, lease);
    if (timeLimit !== undefined) void lease.limit(timeLimit);
    void lease.keepRenewed().then(() => this.#renewed.delete(token));
    return lease;
  }

  get(token: string): Lease | undefined {
    return this.#renewed.get(token);
  }

  /** Stops renewing these claims or transactions if the request succeeds. */
  endWith<T>(tokens: string[], request: Promise<T>): Promise<T> {
    return tokens.reduce((result, token) => this.get(token)?.endWith(result) ?? result, request);
  }
}
