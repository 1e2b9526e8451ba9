// The part of RESP 2 that a tupled server speaks to this client.

import { errorFromCode } from "./errors.js";
import { type Answer, WrongServer } from "./transport.js";

const LINE_FEED = 10;
const LONGEST_LINE = 1 << 20;
const NOT_RESP = "the reply is not from a tupled server; check the port, and whether it needs tupleds://";

/** How a platform handles its kind of bytes. */
export interface Bytes<B> {
  join(chunks: B[]): B;
  toText(bytes: B, start: number, end: number): string;
}

export class ReplyReader<B extends Uint8Array> {
  readonly #platform: Bytes<B>;
  #chunks: B[] = [];
  #held = 0;
  /** A large reply is joined once, when all of it is here. */
  #needed = 1;

  constructor(platform: Bytes<B>) {
    this.#platform = platform;
  }

  /** Yields the replies that this chunk completes. Throws if the bytes are not RESP. */
  *read(chunk: B): Generator<Answer> {
    this.#chunks.push(chunk);
    this.#held += chunk.length;
    if (this.#held < this.#needed) return;
    const bytes = this.#chunks.length === 1 ? chunk : this.#platform.join(this.#chunks);
    let start = 0;
    this.#needed = 1;
    while (start < bytes.length) {
      const marker = String.fromCharCode(bytes[start] ?? 0);
      if (!"$+-".includes(marker)) throw new WrongServer(NOT_RESP);
      const lineEnd = bytes.indexOf(LINE_FEED, start) - 1;
      if (lineEnd < 0 && bytes.length - start > LONGEST_LINE) throw new WrongServer(NOT_RESP);
      if (lineEnd < 0) break;
      const line = this.#platform.toText(bytes, start + 1, lineEnd);
      let end = lineEnd + 2;
      if (marker === "-") {
        const [code = ""] = line.split(" ", 1);
        yield { kind: "refusal", error: errorFromCode(code, line.slice(code.length + 1)) };
      } else if (marker === "+" || line === "-1") {
        yield { kind: "reply", text: marker === "+" ? line : null };
      } else {
        if (!/^\d+$/.test(line)) throw new WrongServer(NOT_RESP);
        end += Number(line) + 2;
        if (end > bytes.length) {
          this.#needed = end - start;
          break;
        }
        yield { kind: "reply", text: this.#platform.toText(bytes, lineEnd + 2, end - 2) };
      }
      start = end;
    }
    this.#held = bytes.length - start;
    this.#chunks = this.#held > 0 ? [bytes.subarray(start) as B] : [];
  }
}
