// Carries one request to its answer, through resends, hosts and the legs of a wait. See docs/protocol.md.

import type { Host } from "./address.js";
import { InDoubtError, InvalidError, isPassing, LimitError, TryAgainError, TupledError } from "./errors.js";
import { changesSpace, isSlow, type Request } from "./request.js";
import type { Slot } from "./slots.js";
import { type Answer, type Line, type Transport, WrongServer } from "./transport.js";

const LEG = 20_000;
const REPEAT_AFTER = 10_000;
const REPLY_TIMEOUT = 10_000;
const SLOW_REPLY_TIMEOUT = 60_000;
/** Safely less than the two minutes for which the server keeps a result. */
const RESEND_WINDOW = 100_000;
const LONGEST_BACKOFF = 1000;
/** So callers who always have to wait seldom pay for a look as well. */
const UNLOOKED_AFTER_A_MISS = 8;

/** What the exchanges of one client share. */
export interface Route {
  transport: Transport;
  hosts: Host[];
  /** The position in `hosts` of the one to try first. */
  preferred: number;
  timeout: number;
  /** How many of the next takes and claims go straight to waiting, because a look has found nothing. */
  unlooked: number;
}

/** `unfinished`: no match so far, and the caller has time left. */
type Outcome = Answer | { kind: "unreachable"; cause: unknown } | { kind: "unfinished" };

const now = (): number => performance.now();

export class Exchange {
  readonly #route: Route;
  readonly #request: Request;
  readonly #slot: Slot | undefined;
  readonly #deadline: number;
  readonly #resendsUntil: number;
  #id: string | undefined;
  /** A wait needs a connection to itself, so a take or a claim first looks for a match on the shared one. */
  #isLooking: boolean;
  #everSent = false;
  /** When a copy was first sent that may have been applied unknown to us. */
  #doubtSince: number | undefined;
  #troubleSince: number | undefined;
  #failures = 0;
  #stopped = false;
  #wake: (() => void) | undefined;

  constructor(route: Route, request: Request, wait: number, slot: Slot | undefined, resendsUntil: number) {
    this.#route = route;
    this.#request = request;
    this.#slot = slot;
    this.#resendsUntil = resendsUntil;
    this.#deadline = now() + wait;
    this.#id = slot?.nextId() ?? request.values.get("request_id")?.text;
    const mayLook =
      wait > 0 &&
      slot &&
      route.transport.pipelines &&
      (request.op === "take" || request.op === "claim") &&
      !isSlow(request);
    this.#isLooking = mayLook === true && route.unlooked-- <= 0;
  }

  /** The id of a request that the server may have received, and whose answer the caller has not had. */
  get unsettledId(): string | undefined {
    return this.#doubtSince === undefined ? undefined : this.#id;
  }

  /** Makes `run` end soon, with a result that means nothing. */
  stop(): void {
    this.#stopped = true;
    this.#wake?.();
  }

  async run(): Promise<string | null> {
    while (!this.#stopped) {
      const position = this.#route.preferred;
      const host = this.#route.hosts[position] as Host;
      const outcome = await this.#attempt(host);
      if (this.#stopped) break;
      if (outcome.kind === "reply") return outcome.text;
      if (outcome.kind === "unfinished") {
        this.#doubtSince = undefined;
        if (this.#isLooking) this.#route.unlooked = UNLOOKED_AFTER_A_MISS;
        this.#isLooking = false;
        this.#recovered();
        this.#id = this.#slot?.nextId() ?? this.#id;
        continue;
      }
      if (outcome.kind === "refusal" && !isPassing(outcome.error)) throw outcome.error;
      if (this.#route.preferred === position) this.#route.preferred = (position + 1) % this.#route.hosts.length;
      await this.#backOff(host, outcome.kind === "refusal" ? outcome.error : outcome.cause);
    }
    return null;
  }

  #remaining(): number {
    return Math.max(0, this.#deadline - now());
  }

  #recovered(): void {
    this.#troubleSince = undefined;
    this.#failures = 0;
  }

  async #attempt(host: Host): Promise<Outcome> {
    const use = !this.#isLooking && this.#remaining() > 0 ? "wait" : isSlow(this.#request) ? "slow" : "quick";
    const startedAt = now();
    let line: Line;
    try {
      line = await this.#route.transport.open(host, use);
    } catch (cause) {
      this.#troubleSince ??= startedAt;
      // A server that has no room for a connection says nothing about a copy that was sent earlier.
      const isFinal = cause instanceof TupledError && !(cause instanceof LimitError && this.#doubtSince !== undefined);
      return isFinal ? { kind: "refusal", error: cause } : { kind: "unreachable", cause };
    }
    if (this.#stopped || this.#isTooLate()) {
      line.release();
      return { kind: "unreachable", cause: new Error("connecting took too long") };
    }
    const outcome = await this.#converse(line);
    if (outcome || this.#stopped) line.release();
    else line.drop();
    return outcome ?? { kind: "broken", cause: new Error("the server did not reply in time") };
  }

  /** Gives undefined if the server falls silent. */
  async #converse(line: Line): Promise<Outcome | undefined> {
    let wasInDoubt = this.#doubtSince !== undefined;
    let leg = this.#send(line);
    let answer: Answer | undefined;
    while (this.#id !== undefined && leg.wait > REPEAT_AFTER) {
      answer = await this.#within(REPEAT_AFTER, leg.answer);
      if (answer || this.#stopped) break;
      const repeat = this.#send(line);
      answer = await this.#within(REPLY_TIMEOUT, leg.answer);
      if (!answer) return undefined;
      const gaveWay = answer.kind === "refusal" && answer.error instanceof TryAgainError;
      // After no match the repeat could still take an entry, so its answer is the one that counts.
      if (!gaveWay && !(answer.kind === "reply" && answer.text === null)) break;
      [leg, answer, wasInDoubt] = [repeat, undefined, false];
      this.#doubtSince = repeat.sentAt;
      this.#recovered();
    }
    answer ??= await this.#lastAnswer(line, leg);
    if (this.#stopped) return undefined;
    if (answer?.kind === "refusal" && answer.error instanceof TryAgainError && !wasInDoubt)
      this.#doubtSince = undefined;
    if (answer?.kind !== "reply" || answer.text !== null || leg.isLast) return answer;
    // Under the caller's own id, an early no match means that someone has cancelled it.
    const wasCancelled = !this.#slot && now() - leg.sentAt < leg.wait / 2;
    return wasCancelled ? answer : { kind: "unfinished" };
  }

  #send(line: Line): Leg {
    const remaining = Math.ceil(this.#remaining());
    const wait = this.#isLooking ? 0 : Math.min(remaining, LEG);
    const varying = { request_id: this.#slot && this.#id, wait: wait > 0 ? `${wait}ms` : undefined };
    const sentAt = now();
    this.#everSent = true;
    this.#doubtSince ??= sentAt;
    return { answer: line.send(this.#request, varying), wait, sentAt, isLast: wait === remaining };
  }

  /** Keeps waiting while the server is answering what was queued ahead. */
  async #lastAnswer(line: Line, leg: Leg): Promise<Answer | undefined> {
    // The allowance grows, so that a large request on a slow network gets through in the end.
    const allowance = isSlow(this.#request) ? SLOW_REPLY_TIMEOUT : REPLY_TIMEOUT * Math.min(1 + this.#failures, 4);
    for (;;) {
      const left = Math.max(leg.sentAt + leg.wait, line.heardAt) + allowance - now();
      if (left <= 0 || this.#stopped) return undefined;
      const answer = await this.#within(left, leg.answer);
      if (answer) return answer;
    }
  }

  /** A resend after the window could be applied a second time. */
  #isTooLate(): boolean {
    return this.#doubtSince !== undefined && this.#hasOneEffect() && now() - this.#doubtSince >= RESEND_WINDOW;
  }

  #hasOneEffect(): boolean {
    return changesSpace(this.#request) && this.#request.op !== "cancel";
  }

  async #backOff(host: Host, cause: unknown): Promise<void> {
    this.#troubleSince ??= now();
    const round = Math.floor(++this.#failures / this.#route.hosts.length);
    const reason = `${host.authority}: ${describe(cause)}`;
    if (this.#isTooLate()) {
      throw new InDoubtError(`the ${this.#request.op} may or may not have been applied (${reason})`, { cause });
    }
    if (cause instanceof WrongServer && round > 0 && !this.#everSent) {
      throw new InvalidError(`cannot use ${reason}`, { cause });
    }
    const inDoubt = this.#doubtSince !== undefined && this.#hasOneEffect();
    if (!inDoubt && round > 0 && now() >= this.#resendsUntil && now() - this.#troubleSince >= this.#patience()) {
      throw cause instanceof TryAgainError ? cause : new TryAgainError(`cannot reach a server (${reason})`, { cause });
    }
    if (round > 0) await this.#sleep(Math.min(10 * 2 ** round, LONGEST_BACKOFF) * (0.5 + Math.random() / 2));
  }

  /** How long trouble may last when nothing is in doubt. A wait that had begun outlasts a restart. */
  #patience(): number {
    if (this.#request.op === "cancel") return RESEND_WINDOW;
    const persists = this.#everSent && this.#remaining() > 0;
    return Math.max(this.#route.timeout, persists ? RESEND_WINDOW : 0);
  }

  async #sleep(milliseconds: number): Promise<void> {
    await this.#within(milliseconds, new Promise(() => {}));
  }

  /** Gives undefined if the time runs out or the exchange is stopped. */
  #within(milliseconds: number, answer: Promise<Answer>): Promise<Answer | undefined> {
    return new Promise((resolve) => {
      const end = (value?: Answer): void => {
        clearTimeout(timer);
        resolve(value);
      };
      const timer = setTimeout(end, this.#stopped ? 0 : milliseconds);
      this.#wake = end;
      answer.then(end);
    });
  }
}

interface Leg {
  answer: Promise<Answer>;
  wait: number;
  sentAt: number;
  /** Whether it waits for all of the caller's remaining time. */
  isLast: boolean;
}

function describe(cause: unknown): string {
  if (!(cause instanceof Error)) return String(cause);
  const inner = cause instanceof AggregateError ? cause.errors[0] : cause.cause;
  return [cause.message.trim(), inner && describe(inner)].filter(Boolean).join(" - ");
}
