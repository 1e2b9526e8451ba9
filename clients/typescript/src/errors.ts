import type { Entry } from "./entry.js";

/** The server's codes, `FAILED` for a `call` or job that ended with no result, and `UNFINISHED`. */
export type ErrorCode =
  | "INVALID"
  | "NOTFOUND"
  | "CONFLICT"
  | "LOST"
  | "TOOOLD"
  | "LIMIT"
  | "TRYAGAIN"
  | "INDOUBT"
  | "NOAUTH"
  | "NOPERM"
  | "FAILED"
  | "UNFINISHED";

/** The base of every error that this package throws. */
export class TupledError extends Error {
  override readonly name: string = "TupledError";
  /** A later server may send a code that is not listed. */
  readonly code: ErrorCode | (string & {});

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

type ErrorClass = new (message: string, options?: ErrorOptions) => TupledError;

function withCode(code: ErrorCode, name: string): ErrorClass {
  return class extends TupledError {
    override readonly name: string = name;

    constructor(message: string, options?: ErrorOptions) {
      super(code, message, options);
    }
  };
}

/** Bad input. The message names the place and the mend. */
export class InvalidError extends withCode("INVALID", "InvalidError") {}
export class NotFoundError extends withCode("NOTFOUND", "NotFoundError") {}
export class ConflictError extends withCode("CONFLICT", "ConflictError") {}
/** The claim or transaction has ended. */
export class LostError extends withCode("LOST", "LostError") {}
/** The cursor is older than the history that the server keeps. */
export class TooOldError extends withCode("TOOOLD", "TooOldError") {}
export class LimitError extends withCode("LIMIT", "LimitError") {
  /** `size` if the request is too large, or `count` or `storage` if the same one may succeed later. */
  readonly exceeded: string | undefined;

  constructor(message: string, options?: ErrorOptions) {
    const sort = /^\[(\w+)\] /.exec(message);
    super(message.slice(sort?.[0].length), options);
    this.exceeded = sort?.[1];
  }
}
/** Nothing was applied. This is also the error for a server that cannot be reached. */
export class TryAgainError extends withCode("TRYAGAIN", "TryAgainError") {}
/** The request may have been applied, and the server could not be asked again in time. */
export class InDoubtError extends withCode("INDOUBT", "InDoubtError") {}
export class NoAuthError extends withCode("NOAUTH", "NoAuthError") {}
export class NoPermError extends withCode("NOPERM", "NoPermError") {}

/** The request of a `call` failed or was removed, and no result came. */
export class CallFailedError extends withCode("FAILED", "CallFailedError") {
  /** The request, with its `error` and `holder`, or null if it is gone. */
  readonly request: Entry<unknown> | null;

  constructor(message: string, request: Entry<unknown> | null) {
    super(message);
    this.request = request;
  }
}

/** The job ended in another state than `done`. */
export class JobFailedError extends withCode("FAILED", "JobFailedError") {
  /** The dead entry or the record, with its `state` and `error`. */
  readonly entry: Entry<unknown>;

  constructor(entry: Entry<unknown>) {
    const fate = entry.state === "dead" ? `failed: ${entry.error ?? "no reason was given"}` : `was ${entry.state}`;
    super(`the job ${entry.id} (${entry.type}) ${fate}`);
    this.entry = entry;
  }
}

/** The `wait` for a job's result ran out. The job goes on. */
export class UnfinishedError extends withCode("UNFINISHED", "UnfinishedError") {}

const CLASSES = new Map<string, ErrorClass>([
  ["INVALID", InvalidError],
  ["NOTFOUND", NotFoundError],
  ["CONFLICT", ConflictError],
  ["LOST", LostError],
  ["TOOOLD", TooOldError],
  ["LIMIT", LimitError],
  ["TRYAGAIN", TryAgainError],
  ["INDOUBT", InDoubtError],
  ["NOAUTH", NoAuthError],
  ["NOPERM", NoPermError],
]);

export function errorFromCode(code: string, message: string): TupledError {
  const Known = CLASSES.get(code);
  return Known ? new Known(message) : new TupledError(code, message);
}

/** Whether the same request may yet succeed. */
export function isPassing(error: unknown): boolean {
  return error instanceof TryAgainError || error instanceof InDoubtError;
}

/** Runs `work`, and gives null in place of one kind of error. */
export async function unless<T>(Expected: ErrorClass, work: Promise<T>): Promise<T | null> {
  try {
    return await work;
  } catch (error) {
    if (error instanceof Expected) return null;
    throw error;
  }
}
