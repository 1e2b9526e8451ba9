import { isPassing } from "./errors.js";
import { Verbatim } from "./json.js";
import { type Request, toObject } from "./request.js";
import type { Session } from "./session.js";

/** Small enough that a batch holds up nobody else for long. */
const MOST_STEPS = 250;
const MOST_TEXT = 256 << 10;

interface Item {
  request: Request;
  step: string;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** Sends the changes that are asked for in one go as the steps of one `atomic`. Each still succeeds or fails alone. */
export class Batcher {
  readonly #session: Session;
  #items: Item[] = [];
  #size = 0;

  constructor(session: Session) {
    this.#session = session;
  }

  send<T>(op: string, operands: object): Promise<T> {
    return new Promise((resolve, reject) => {
      const request = this.#session.prepare(op, operands);
      const step = `{"op":"${op}",${toObject(request.values).slice(1)}`;
      if (this.#items.length >= MOST_STEPS || this.#size + step.length > MOST_TEXT) this.#flush();
      if (this.#items.length === 0) this.#session.track(Promise.resolve().then(() => this.#flush()));
      this.#items.push({ request, step, resolve, reject });
      this.#size += step.length;
    });
  }

  #flush(): void {
    const items = this.#items;
    this.#items = [];
    this.#size = 0;
    this.#session.track(items.length > 1 ? this.#together(items) : this.#apart(items));
  }

  async #together(items: Item[]): Promise<void> {
    const steps = new Verbatim(`[${items.map(({ step }) => step).join(",")}]`);
    try {
      const results = await this.#session.perform<unknown[]>(this.#session.prepare("atomic", { steps }));
      for (const [position, { resolve }] of items.entries()) resolve(results[position]);
    } catch (error) {
      // A refusal applied nothing, and may be the fault of one step.
      if (!isPassing(error)) return this.#apart(items);
      for (const { reject } of items) reject(error);
    }
  }

  async #apart(items: Item[]): Promise<void> {
    await Promise.all(
      items.map(({ request, resolve, reject }) => this.#session.perform(request).then(resolve, reject)),
    );
  }
}
