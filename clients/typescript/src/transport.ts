import type { Host } from "./address.js";
import type { TupledError } from "./errors.js";
import type { Request, Varying } from "./request.js";

export type Answer =
  /** JSON text, or null for no match. */
  | { kind: "reply"; text: string | null }
  | { kind: "refusal"; error: TupledError }
  /** The request may or may not have arrived. */
  | { kind: "broken"; cause: unknown };

/** A quick request may share a connection. The others must not hold anything up. */
export type Use = "quick" | "slow" | "wait";

/** A way to one host, for one request and its repeats. */
export interface Line {
  /** When the server last showed that it is working through this line's queue, by `performance.now()`. */
  readonly heardAt: number;
  /** Never rejects. */
  send(request: Request, varying: Varying): Promise<Answer>;
  /** Gives the line back. Replies that are still due are discarded. */
  release(): void;
  /** Gives up a line that seems dead. */
  drop(): void;
}

export interface Transport {
  /** Whether quick requests cost less than others, by sharing a connection and its system calls. */
  readonly pipelines: boolean;
  /** Rejects with a `TupledError` if the server refuses, and with any other error if it cannot be reached. */
  open(host: Host, use: Use): Promise<Line>;
  close(): void;
}

/** The time allowed for connecting and logging in to one host. */
export const OPEN_TIMEOUT = 5000;

/** What answers is not a tupled server, or its certificate is refused. Trying again will not help. */
export class WrongServer extends Error {}
