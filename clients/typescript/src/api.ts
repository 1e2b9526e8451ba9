// Everything that the package exports, but for `connect`, which differs between Node.js and browsers.

export type { RunningJob } from "./attempt.js";
export type { CallResult } from "./call.js";
export type { Claim } from "./claim.js";
export type { Duration } from "./duration.js";
export type * from "./entry.js";
export {
  CallFailedError,
  ConflictError,
  type ErrorCode,
  InDoubtError,
  InvalidError,
  JobFailedError,
  LimitError,
  LostError,
  NoAuthError,
  NoPermError,
  NotFoundError,
  TooOldError,
  TryAgainError,
  TupledError,
  UnfinishedError,
} from "./errors.js";
export type { Follower } from "./follower.js";
export type { Job } from "./job.js";
export type * from "./options.js";
export type { Presence } from "./presence.js";
export type { Space } from "./space.js";
export type { Transaction } from "./transaction.js";
export { type Handler, PermanentError, RetryError, Worker, type WorkerOptions } from "./worker.js";
