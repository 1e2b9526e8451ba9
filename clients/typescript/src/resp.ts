// The part of RESP 2 that a tupled server speaks to this client.

import { isAscii, transcode } from "node:buffer";
import { errorFromCode } from "./errors.js";
import type { Word } from "./request.js";
import { type Answer, WrongServer } from "./transport.js";

const LARGE = 16 << 10;

/** Gives the parts to send, which are one text unless the command has bytes or a large word. */
export function encodeCommand(words: Word[]): Word[] {
  const parts: Word[] = [];
  let text = `*${words.length}\r\n`;
  for (const given of words) {
    const word = typeof given === "string" && given.length > LARGE ? toBytes(given) : given;
    text += `$${Buffer.byteLength(word)}\r\n`;
    if (typeof word === "string") {
      text += `${word}\r\n`;
    } else {
      parts.push(text, word);
      text = "\r\n";
    }
  }
  parts.push(text);
  return parts;
}

/** For a long text that is not all ASCII, this is quicker than `Buffer.from` or the socket's own conversion. */
function toBytes(text: string): Buffer {
  const bytes = Buffer.allocUnsafe(Buffer.byteLength(text));
  bytes.write(text);
  return bytes;
}

/** Node's own decoder slows down from the first character that is not ASCII. */
function toText(bytes: Buffer, start: number, end: number): string {
  if (end - start <= LARGE || isAscii(bytes.subarray(start, end))) return bytes.toString("utf8", start, end);
  return transcode(bytes.subarray(start, end), "utf8", "utf16le").toString("utf16le");
}

const LONGEST_LINE = 1 << 20;
const NOT_RESP = "the reply is not from a tupled server; check the port, and whether it needs tupleds://";

export class ReplyReader {
  #chunks: Buffer[] = [];
  #held = 0;
  /** A large reply is joined once, when all of it is here. */
  #needed = 1;

  /** Yields the replies that this chunk completes. Throws if the bytes are not RESP. */
  *read(chunk: Buffer): Generator<Answer> {
    this.#chunks.push(chunk);
    this.#held += chunk.length;
    if (this.#held < this.#needed) return;
    const bytes = this.#chunks.length === 1 ? chunk : Buffer.concat(this.#chunks);
    let start = 0;
    this.#needed = 1;
    while (start < bytes.length) {
      const marker = String.fromCharCode(bytes[start] ?? 0);
      if (!"$+-".includes(marker)) throw new WrongServer(NOT_RESP);
      const lineEnd = bytes.indexOf("\r\n", start);
      if (lineEnd < 0 && bytes.length - start > LONGEST_LINE) throw new WrongServer(NOT_RESP);
      if (lineEnd < 0) break;
      const line = bytes.toString("utf8", start + 1, lineEnd);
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
        yield { kind: "reply", text: toText(bytes, lineEnd + 2, end - 2) };
      }
      start = end;
    }
    this.#held = bytes.length - start;
    this.#chunks = this.#held > 0 ? [bytes.subarray(start)] : [];
  }
}
