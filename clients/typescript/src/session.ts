// One client's calls: their request ids, their cancelling, and closing.

import { onAbort, pause } from "./abort.js";
import { restoreBodies } from "./bytes.js";
import { milliseconds } from "./duration.js";
import type { Identity } from "./entry.js";
import { InvalidError } from "./errors.js";
import { Exchange, type Route } from "./exchange.js";
import { parse } from "./json.js";
import type { CommonOptions, Waiting } from "./options.js";
import { changesSpace, makeRequest, type Request } from "./request.js";
import { Slot } from "./slots.js";

const WAIT_UNLESS_TOLD = new Set(["read", "take", "claim", "atomic", "outcome"]);
const NEED_NO_ID = new Set(["follow", "cancel"]);

/** Who the client is. */
export interface Caller {
  identity: Identity | undefined;
  token: string | undefined;
  /** The `instance` of its claims, unless the identity has one. */
  instance: string;
}

type Options = CommonOptions &
  Waiting & {
    /** By `performance.now()`: an outage does not end the request before this. */
    resendsUntil?: number;
  };

export class Session {
  readonly space: string;
  readonly #route: Route;
  readonly #caller: Caller;
  readonly #freeSlots: Slot[] = [];
  readonly #unfinished = new Set<Promise<unknown>>();
  readonly #undoing = new Set<Promise<void>>();
  readonly #closing = new AbortController();
  readonly #closed = new AbortController();

  constructor(route: Route, space: string, caller: Caller) {
    this.#route = route;
    this.space = space;
    this.#caller = caller;
  }

  /** Aborts when the client starts to close. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  /** An entry's `error` is shown to every reader, so the access token must not get into it. */
  withoutToken(text: string): string {
    const { token } = this.#caller;
    return token === undefined ? text : text.replaceAll(token, "[token]");
  }

  async request<T>(op: string, operands: object, options?: Options): Promise<T> {
    return decode(await this.requestText(op, operands, options));
  }

  /** Gives the result as the server spelled it. */
  async requestText(op: string, operands: object, options?: Options): Promise<string | null> {
    this.closing.throwIfAborted();
    return this.#send(op, operands, options);
  }

  /** Checks a request that does not wait, and fixes its text, for `perform` to send later. */
  prepare(op: string, operands: object): Request {
    const as = this.#caller.identity;
    return makeRequest(op, this.space, as ? { ...operands, as } : operands);
  }

  async perform<T>(request: Request): Promise<T> {
    return decode(await this.#exchange(request, 0));
  }

  /** The `instance` that tells this program from others. */
  get instance(): string {
    return this.#caller.instance;
  }

  /** For tidying up, which `close` waits for. */
  async requestWhileClosing<T>(op: string, operands: object): Promise<T> {
    return decode(await this.#send(op, operands));
  }

  #send(op: string, operands: object, options: Options = {}): Promise<string | null> {
    const { signal, wait, resendsUntil, ...rest } = options;
    signal?.throwIfAborted();
    const mayWait = WAIT_UNLESS_TOLD.has(op) || op === "follow" || op === "query";
    if (wait !== undefined && !mayWait) throw new InvalidError(`${op} has no option "wait"`);
    const patience = wait === undefined ? (WAIT_UNLESS_TOLD.has(op) ? Infinity : 0) : milliseconds(wait, "wait");
    const given: Record<string, unknown> = { ...rest, ...operands, as: this.#identityFor(op, rest) };
    if (typeof given.error === "string") given.error = this.withoutToken(given.error);
    if (Array.isArray(given.steps)) {
      given.steps = given.steps.map((step) =>
        typeof step?.error === "string" ? { ...step, error: this.withoutToken(step.error) } : step,
      );
    }
    return this.#exchange(makeRequest(op, this.space, given), patience, signal, resendsUntil);
  }

  #identityFor(op: string, { as, request_id }: CommonOptions): Identity | undefined {
    const identity = as ?? this.#caller.identity;
    // Another process must be able to repeat a claim that has the caller's own id, with the same arguments.
    if (op !== "claim" || request_id !== undefined || typeof (identity ?? {}) !== "object") return identity;
    return { ...identity, instance: identity?.instance ?? this.#caller.instance };
  }

  #exchange(request: Request, wait: number, signal?: AbortSignal, resendsUntil = 0): Promise<string | null> {
    const needsId = (wait > 0 || changesSpace(request)) && !NEED_NO_ID.has(request.op);
    const slot = needsId && !request.values.has("request_id") ? (this.#freeSlots.pop() ?? new Slot()) : undefined;
    const exchange = new Exchange(this.#route, request, wait, slot, resendsUntil);
    return new Promise((resolve, reject) => {
      let abandoned = false;
      const abandonOn = (source: AbortSignal | undefined): (() => void) =>
        onAbort(source, () => {
          abandoned = true;
          this.#undoing.add(carried);
          exchange.stop();
          reject(source?.reason);
        });
      const carry = async (): Promise<void> => {
        try {
          const text = await exchange.run();
          if (abandoned && needsId) await this.#cancel(exchange.unsettledId);
          if (slot) this.#freeSlots.push(slot);
          resolve(text);
        } catch (error) {
          if (slot && !abandoned) this.#freeSlots.push(slot);
          reject(error);
        } finally {
          for (const forget of listeners) forget();
          this.#undoing.delete(carried);
        }
      };
      const carried = carry();
      const listeners = [abandonOn(signal), abandonOn(wait > 0 ? this.closing : this.#closed.signal)];
      this.track(carried);
    });
  }

  async #cancel(id: string | undefined): Promise<void> {
    if (id === undefined) return;
    await this.#exchange(makeRequest("cancel", this.space, { request_id: id }), 0);
  }

  /** Resolves once the calls that have been aborted so far have given back what they took. */
  async undone(): Promise<void> {
    await Promise.all(this.#undoing);
  }

  /** Makes `close` wait for some work, whose failure nobody needs to hear of. */
  track(work: Promise<unknown>): void {
    const forget = (): void => void this.#unfinished.delete(work);
    this.#unfinished.add(work);
    work.then(forget, forget);
  }

  async close(): Promise<void> {
    const reason = new InvalidError("the client is closed; connect again");
    this.#closing.abort(reason);
    const drain = async (): Promise<void> => {
      while (this.#unfinished.size > 0) await Promise.allSettled(this.#unfinished);
    };
    await Promise.race([drain(), pause(this.#route.timeout, this.#closed.signal)]);
    this.#closed.abort(reason);
    this.#route.transport.close();
  }
}

export function decode<T>(text: string | null): T {
  const reply = text === null ? null : parse(text);
  restoreBodies(reply);
  return reply as T;
}
