// RESP over WebSockets, one for each wait that a browser has no HTTP connection for.

import { type Bytes, ReplyReader } from "./replies.js";
import { toWords, type Word } from "./request.js";
import { type Answer, type Line, OPEN_TIMEOUT } from "./transport.js";

/** A browser allows about 200, for all its tabs. */
const MOST_SPARES = 16;
const LARGEST_MESSAGE = 64 << 10;

const ARRAYS: Bytes<Uint8Array<ArrayBuffer>> = {
  join,
  toText: (bytes, start, end) => new TextDecoder().decode(bytes.subarray(start, end)),
};

function join(chunks: Uint8Array[]): Uint8Array<ArrayBuffer> {
  const joined = new Uint8Array(chunks.reduce((length, chunk) => length + chunk.length, 0));
  let at = 0;
  for (const chunk of chunks) {
    joined.set(chunk, at);
    at += chunk.length;
  }
  return joined;
}

function toBytes(word: Word): Uint8Array {
  return typeof word === "string" ? new TextEncoder().encode(word) : word;
}

class Channel {
  readonly url: string;
  readonly #socket: WebSocket;
  readonly #due: ((answer: Answer) => void)[] = [];
  readonly #onEnd: () => void;
  #broken: Answer | undefined;

  constructor(url: string, onEnd: () => void) {
    this.url = url;
    this.#onEnd = onEnd;
    this.#socket = new WebSocket(url);
    this.#socket.binaryType = "arraybuffer";
    const reader = new ReplyReader(ARRAYS);
    this.#socket.onmessage = ({ data }) => {
      try {
        for (const answer of reader.read(new Uint8Array(data))) this.#due.shift()?.(answer);
      } catch (error) {
        this.end(error);
      }
    };
    this.#socket.onclose = () => this.end();
  }

  get isIdle(): boolean {
    return !this.#broken && this.#due.length === 0;
  }

  /** Sends the first command, once the socket has opened. */
  greet(words: Word[]): Promise<Answer> {
    this.#socket.onopen = () => this.#write(words);
    return new Promise((resolve) => this.#due.push(resolve));
  }

  send(words: Word[]): Promise<Answer> {
    if (this.#broken) return Promise.resolve(this.#broken);
    this.#write(words);
    return new Promise((resolve) => this.#due.push(resolve));
  }

  #write(words: Word[]): void {
    const parts = words.map(toBytes).flatMap((word) => [`$${word.length}\r\n`, word, "\r\n"]);
    const command = join([`*${words.length}\r\n`, ...parts].map(toBytes));
    for (let at = 0; at < command.length; at += LARGEST_MESSAGE) {
      this.#socket.send(command.subarray(at, at + LARGEST_MESSAGE));
    }
  }

  end(cause: unknown = new Error("the WebSocket was closed")): void {
    this.#broken ??= { kind: "broken", cause };
    this.#socket.close();
    for (const resolve of this.#due.splice(0)) resolve(this.#broken);
    this.#onEnd();
  }
}

export class WebSockets {
  readonly #token: string | undefined;
  readonly #all = new Set<Channel>();
  readonly #spares = new Set<Channel>();
  /** A browser opens one at a time, and Chromium delays each by seconds if many are asked for together. */
  #lastOpening: Promise<unknown> = Promise.resolve();
  #isClosed = false;

  constructor(token: string | undefined) {
    this.#token = token;
  }

  async open(url: string): Promise<Line> {
    const opening = this.#lastOpening.then(() => this.#spare(url) ?? this.#dial(url));
    this.#lastOpening = opening.catch(() => {});
    const channel = await opening;
    return {
      heardAt: 0,
      send: (request, varying) => channel.send(toWords(request, varying)),
      release: () => (channel.isIdle && this.#spares.size < MOST_SPARES ? this.#spares.add(channel) : channel.end()),
      drop: () => channel.end(),
    };
  }

  close(): void {
    this.#isClosed = true;
    for (const channel of this.#all) channel.end();
  }

  #spare(url: string): Channel | undefined {
    const spare = [...this.#spares].find((channel) => channel.url === url);
    if (spare) this.#spares.delete(spare);
    return spare;
  }

  async #dial(url: string): Promise<Channel> {
    if (this.#isClosed) throw new Error("the client is closed");
    const channel = new Channel(url, () => {
      this.#all.delete(channel);
      this.#spares.delete(channel);
    });
    this.#all.add(channel);
    const timer = setTimeout(() => channel.end(), OPEN_TIMEOUT);
    const answer = await channel.greet(this.#token === undefined ? ["PING"] : ["AUTH", this.#token]);
    clearTimeout(timer);
    if (answer.kind === "reply") return channel;
    channel.end();
    if (answer.kind === "refusal") throw answer.error;
    throw new Error(
      `a browser's waits after the fourth need a WebSocket to ${url}; is a proxy in the way, or are 200 open?`,
    );
  }
}
