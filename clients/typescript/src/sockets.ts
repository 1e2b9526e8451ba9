// RESP over TCP or TLS, for Node.js. Quick requests are pipelined on one connection; each wait gets its own.

import net from "node:net";
import tls from "node:tls";
import type { Host } from "./address.js";
import { ReplyReader } from "./replies.js";
import { type Request, toWords, type Varying, type Word } from "./request.js";
import { BUFFERS, encodeCommand } from "./resp.js";
import { type Answer, type Line, OPEN_TIMEOUT, type Transport, type Use, WrongServer } from "./transport.js";

const MOST_SPARES = 32;

class Connection {
  heardAt = 0;
  readonly #socket: net.Socket;
  readonly #due = new Map<number, (answer: Answer) => void>();
  #sent = 0;
  #answered = 0;
  #unwritten = "";
  #broken: Answer | undefined;

  constructor(socket: net.Socket, onClose: () => void) {
    this.#socket = socket;
    const reader = new ReplyReader(BUFFERS);
    socket.setNoDelay(true);
    // Each call in flight has a timer that keeps the process alive, so an idle client need not.
    socket.unref();
    socket.on("data", (chunk: Buffer) => {
      this.heardAt = performance.now();
      try {
        for (const answer of reader.read(chunk)) this.#deliver(answer);
      } catch (error) {
        this.destroy(error);
      }
    });
    socket.on("error", (error) => this.destroy(error));
    socket.on("end", () => this.destroy(new Error("the server closed the connection")));
    socket.on("close", () => {
      this.destroy();
      onClose();
    });
  }

  get isOpen(): boolean {
    return !this.#broken;
  }

  get isIdle(): boolean {
    return this.isOpen && this.#due.size === 0;
  }

  send(words: Word[]): Promise<Answer> {
    if (this.#broken) return Promise.resolve(this.#broken);
    // Requests made in one turn of the event loop share a system call.
    if (this.#unwritten === "") process.nextTick(() => this.#flush());
    for (const part of encodeCommand(words)) {
      if (typeof part === "string") {
        this.#unwritten += part;
      } else {
        if (!this.#socket.writableCorked) this.#socket.cork();
        this.#socket.write(this.#unwritten);
        this.#socket.write(part);
        this.#unwritten = "";
      }
    }
    if (this.#unwritten.length > 1 << 20) this.#flush();
    return new Promise((resolve) => this.#due.set(this.#sent++, resolve));
  }

  #flush(): void {
    if (this.isOpen && this.#unwritten !== "") this.#socket.write(this.#unwritten);
    this.#socket.uncork();
    this.#unwritten = "";
  }

  #deliver(answer: Answer): void {
    const resolve = this.#due.get(this.#answered);
    if (!resolve) throw answer.kind === "refusal" ? answer.error : new Error("the server sent a reply to no request");
    this.#due.delete(this.#answered++);
    resolve(answer);
  }

  destroy(cause: unknown = new Error("the connection was closed")): void {
    this.#broken ??= { kind: "broken", cause };
    this.#socket.destroy();
    for (const resolve of this.#due.values()) resolve(this.#broken);
    this.#due.clear();
  }
}

class SocketLine implements Line {
  readonly connection: Connection;
  readonly release: () => void;

  constructor(connection: Connection, release: () => void) {
    this.connection = connection;
    this.release = release;
  }

  get heardAt(): number {
    return this.connection.heardAt;
  }

  send(request: Request, varying: Varying): Promise<Answer> {
    return this.connection.send(toWords(request, varying));
  }

  drop(): void {
    this.connection.destroy(new Error("the server did not reply in time"));
  }
}

export interface SocketSettings {
  secure: boolean;
  token: string | undefined;
  ca: string | undefined;
}

export class SocketTransport implements Transport {
  readonly pipelines = true;
  readonly #settings: SocketSettings;
  readonly #all = new Set<Connection>();
  readonly #shared = new Map<Host, Promise<SocketLine>>();
  readonly #spares = new Map<Host, Connection[]>();

  constructor(settings: SocketSettings) {
    this.#settings = settings;
  }

  open(host: Host, use: Use): Promise<Line> {
    if (use === "quick") return this.#sharedWith(host);
    return this.#ownWith(host).then((connection) => new SocketLine(connection, () => this.#keep(host, connection)));
  }

  close(): void {
    for (const connection of this.#all) connection.destroy();
  }

  async #sharedWith(host: Host): Promise<Line> {
    for (;;) {
      const opening = this.#shared.get(host) ?? this.#dial(host).then((dialled) => new SocketLine(dialled, () => {}));
      this.#shared.set(host, opening);
      let line: SocketLine | undefined;
      try {
        line = await opening;
        if (line.connection.isOpen) return line;
      } finally {
        if (!line?.connection.isOpen && this.#shared.get(host) === opening) this.#shared.delete(host);
      }
    }
  }

  async #ownWith(host: Host): Promise<Connection> {
    const spares = this.#spares.get(host) ?? [];
    for (let spare = spares.pop(); spare; spare = spares.pop()) {
      if (spare.isOpen) return spare;
    }
    return this.#dial(host);
  }

  #keep(host: Host, connection: Connection): void {
    const spares = this.#spares.get(host) ?? [];
    this.#spares.set(host, spares);
    if (connection.isIdle && spares.length < MOST_SPARES) spares.push(connection);
    else connection.destroy();
  }

  async #dial({ name, port }: Host): Promise<Connection> {
    const { secure, token, ca } = this.#settings;
    const socket = secure
      ? tls.connect({ host: name, port, ca, ...(net.isIP(name) ? {} : { servername: name }) })
      : net.connect({ host: name, port });
    const connection: Connection = new Connection(socket, () => this.#all.delete(connection));
    this.#all.add(connection);
    const timer = setTimeout(() => connection.destroy(new Error("connecting timed out")), OPEN_TIMEOUT);
    const answer = await connection.send(token === undefined ? ["PING"] : ["AUTH", token]);
    clearTimeout(timer);
    if (answer.kind === "reply") return connection;
    connection.destroy();
    if (answer.kind === "refusal") throw answer.error;
    if (!(socket instanceof tls.TLSSocket && socket.authorizationError)) throw answer.cause;
    const message = `its certificate is refused (${answer.cause}); ${certificateMend(socket, name)}`;
    throw new WrongServer(message);
  }
}

function certificateMend({ authorizationError }: tls.TLSSocket, host: string): string {
  if (/SELF_SIGNED|UNABLE_TO|SIGNATURE/.test(String(authorizationError)))
    return "to trust a private authority or a self-signed certificate, name its PEM file in TUPLED_CA";
  return (
    "this makes one to serve and to name in TUPLED_CA: openssl req -x509 -newkey rsa:2048 -nodes -days 365 " +
    `-subj /CN=tupled -addext subjectAltName=${net.isIP(host) ? "IP" : "DNS"}:${host} -keyout key.pem -out cert.pem`
  );
}
