import type { Written } from "./entry.js";
import { NoPermError } from "./errors.js";
import type { Session } from "./session.js";

const TTL = "15s";
const REWRITE_AFTER = 5000;

let workersHere = 0;

/** The `worker` entry that shows a worker and its load for as long as it lives. */
export class RosterEntry {
  readonly #session: Session;
  readonly #key: string;
  readonly #describe: () => object;
  readonly #report: (error: unknown) => void;
  readonly #timer: ReturnType<typeof setInterval>;
  #id: string | undefined;
  #writing: Promise<void> | undefined;

  constructor(session: Session, load: () => object, report: (error: unknown) => void) {
    const { instance } = session;
    const colon = instance.lastIndexOf(":");
    const pid = Number(instance.slice(colon + 1)) || undefined;
    const fixed = { host: instance.slice(0, colon), pid, language: "typescript", started_at: new Date() };
    this.#session = session;
    this.#key = ++workersHere === 1 ? instance : `${instance}:${workersHere}`;
    this.#describe = () => ({ ...fixed, ...load() });
    this.#report = report;
    this.#timer = setInterval(() => this.#rewrite(), REWRITE_AFTER);
    this.#rewrite();
  }

  #rewrite(): void {
    this.#writing ??= this.#write().finally(() => {
      this.#writing = undefined;
    });
  }

  async #write(): Promise<void> {
    try {
      const entry = { type: "worker", key: this.#key, ttl: TTL, data: this.#describe() };
      this.#id = (await this.#session.request<Written>("write", entry)).id;
    } catch (cause) {
      // Any other trouble is met by the worker's claims too, or passes.
      if (!(cause instanceof NoPermError)) return;
      clearInterval(this.#timer);
      this.#report(new NoPermError("this worker runs unlisted, as its token may not write the type worker", { cause }));
    }
  }

  async remove(): Promise<void> {
    clearInterval(this.#timer);
    await this.#writing;
    // If this fails, the entry expires.
    if (this.#id !== undefined) await this.#session.requestWhileClosing("delete", { id: this.#id }).catch(() => {});
  }
}
