// RESP 2 in the buffers of Node.js.

import { isAscii, transcode } from "node:buffer";
import type { Bytes } from "./replies.js";
import type { Word } from "./request.js";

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

export const BUFFERS: Bytes<Buffer> = { join: Buffer.concat, toText };
