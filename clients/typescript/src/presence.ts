/// <reference lib="esnext.disposable" preserve="true" />

import { onAbort } from "./abort.js";
import { milliseconds } from "./duration.js";
import type { Data, Written } from "./entry.js";
import { ConflictError, InvalidError, NotFoundError, unless } from "./errors.js";
import { stringify, Verbatim } from "./json.js";
import type { PresenceOptions } from "./options.js";
import { Renewer } from "./renewer.js";
import type { Session } from "./session.js";

const DEFAULT_TTL = "30s";

/** A keyed entry that is rewritten before it expires, so that it lasts as long as its owner does. */
export class Presence<T = Data> {
  readonly #session: Session;
  readonly #fixed: object;
  readonly #renewer: Renewer;
  readonly #failed = new AbortController();
  #data: unknown;
  #written: Written | undefined;
  /** Writes go one at a time, so that an old one cannot land after a newer one, or after leaving. */
  #lastWrite: Promise<unknown> = Promise.resolve();
  #leaving: Promise<void> | undefined;

  private constructor(session: Session, fixed: object, ttl: number) {
    this.#session = session;
    this.#fixed = fixed;
    this.#renewer = new Renewer(ttl);
  }

  static async start<T>(
    session: Session,
    type: string,
    key: string,
    data: T,
    { signal, ttl = DEFAULT_TTL, ...options }: PresenceOptions,
  ): Promise<Presence<T>> {
    const lifetime = milliseconds(ttl, "ttl");
    if (lifetime === 0) throw new InvalidError("presence needs a ttl of more than 0");
    if (key === undefined) throw new InvalidError("presence needs a key");
    const presence = new Presence<T>(session, { ...options, type, key, ttl }, lifetime);
    await presence.#write(snapshot(data), signal);
    void presence.#keepAlive(signal);
    return presence;
  }

  /** Aborts if the server refuses a rewrite for good, as when the token has been removed. */
  get signal(): AbortSignal {
    return this.#failed.signal;
  }

  /** Replaces the data, now and in later rewrites. */
  async update(data: T): Promise<void> {
    if (this.#leaving || this.signal.aborted) throw new InvalidError("this presence has ended; start another");
    await this.#write(snapshot(data));
  }

  /** Stops the rewriting and deletes the entry unless someone else has written its key since. */
  leave(): Promise<void> {
    this.#renewer.stop();
    this.#leaving ??= this.#lastWrite.then(async () => {
      const ours = { id: this.#written?.id, if_version: this.#written?.version };
      await unless(ConflictError, unless(NotFoundError, this.#session.requestWhileClosing("delete", ours)));
    });
    return this.#leaving;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.leave();
  }

  /** With no data, rewrites what was last accepted. */
  #write(newData?: unknown, signal?: AbortSignal): Promise<void> {
    const write = this.#lastWrite.then(async () => {
      const data = newData ?? this.#data;
      this.#written = await this.#session.request<Written>("write", { ...this.#fixed, data }, { signal });
      this.#data = data;
    });
    this.#lastWrite = write.catch(() => {});
    return write;
  }

  async #keepAlive(signal: AbortSignal | undefined): Promise<void> {
    const leave = (): void => this.#session.track(this.leave());
    const listeners = [onAbort(signal, leave), onAbort(this.#session.closing, leave)];
    await this.#renewer.run(() => this.#write()).catch((refusal: unknown) => this.#failed.abort(refusal));
    for (const forget of listeners) forget();
  }
}

function snapshot(data: unknown): Verbatim {
  return new Verbatim(stringify(data, "data"));
}
