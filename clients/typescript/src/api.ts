// Everything that the package exports, but for `connect`, which differs between Node.js and browsers.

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
  LimitError,
  LostError,
  NoAuthError,
  NoPermError,
  NotFoundError,
  TooOldError,
  TryAgainError,
  TupledError,
} from "./errors.js";
export type { Follower } from "./follower.js";
export type * from "./options.js";
export type { Presence } from "./presence.js";
export type { Space } from "./space.js";
export type { Transaction } from "./transaction.js";
