// What callers send. Options keep the names that they have in every other interface.

import type { Duration } from "./duration.js";
import type { Backoff, Data, Identity, Json, State } from "./entry.js";

/** Each member may be left out or undefined. */
type Optional<T> = { [Name in keyof T]?: T[Name] | undefined };

export type JsonType = "string" | "number" | "integer" | "boolean" | "null" | "array" | "object";

export interface Operators<T> {
  $eq?: T;
  $ne?: T;
  $in?: readonly T[];
  $nin?: readonly T[];
  $lt?: number | bigint | string;
  $lte?: number | bigint | string;
  $gt?: number | bigint | string;
  $gte?: number | bigint | string;
  $exists?: boolean;
  $type?: JsonType;
  $prefix?: string;
  $regex?: string;
  $contains?: T extends readonly (infer Item)[] ? Pattern<Item> : never;
  $subset?: T extends readonly (infer Item)[] ? readonly Item[] : never;
  $and?: readonly Pattern<T>[];
  $or?: readonly Pattern<T>[];
  $not?: Pattern<T>;
}

/** JSON by example for values of the type `T`. `{}` matches anything. */
export type Pattern<T = Data> = unknown extends T
  ? unknown
  : Data extends T
    ? Json | object
    : Operators<T> | Example<T>;

type Example<T> = T extends readonly unknown[]
  ? { readonly [Position in keyof T]: Pattern<T[Position]> }
  : T extends object
    ? { [Name in keyof T]?: Pattern<Exclude<T[Name], undefined>> }
    : T;

/** A JSON Merge Patch: null removes a member. */
export type Patch<T = Data> = Data extends T
  ? Json | object
  : T extends readonly unknown[]
    ? T
    : T extends object
      ? { [Name in keyof T]?: Patch<T[Name]> | null }
      : T;

export type RdfFormat = "turtle" | "ntriples" | "rdfxml" | "jsonld";

export type CommonOptions = Optional<{
  /** Aborting rejects the call with the signal's reason, and undoes a take or claim that was on its way. */
  signal: AbortSignal;
  /** Used in place of the client's `identity`. */
  as: Identity;
  /** Only needed to repeat a request from another process, or to `cancel` it by name. */
  request_id: string;
}>;

export type Narrowing = Optional<{ id: string; key: string; from: Pattern<Identity>; graph: string }>;

export type TemplateOptions = CommonOptions & Narrowing & Optional<{ where: string; mediation: boolean }>;

/** Any other word is the name of one linked space. */
export type Scoped = { scope: "local" | "all" | (string & {}) };
type Scope = Optional<Scoped>;
type Format = Optional<{ format: RdfFormat }>;
type InTransaction = Optional<{ txn: string }>;

/** With no `wait`, a call waits until there is a match. */
export type Waiting = Optional<{ wait: Duration }>;

/** An id, or anything that has one, such as a job or the result of a write. In `atomic`, also an earlier step's `name`. */
export type Need = string | { id: string } | { step: string };

type Timing = Optional<{
  ttl: Duration;
  delay: Duration;
  /** In place of `delay`. As text, it is RFC 3339 with an offset. */
  ready_at: Date | string;
  /** In place of `ttl`. */
  expires_at: Date | string;
  /** How long its record stays once it has gone. */
  record_ttl: Duration;
}>;

export type Placement = Timing &
  Optional<{
    priority: number | bigint;
    key: string;
    on_conflict: "replace" | "keep" | "once" | "error";
    lane: string;
    max_attempts: number;
    to: Identity;
    format: RdfFormat;
    graph: string;
    /** A claim ends this long after it began, however it is renewed. */
    time_limit: Duration;
    backoff: Backoff;
    /** A small object that patterns do not see, for trace context and the like. */
    meta: object;
    /** It is blocked until each of these is done. */
    needs: readonly Need[];
    on_failure: "die" | "run";
    body: Uint8Array;
    content_type: string;
  }>;

export type WriteOptions = CommonOptions & Placement & InTransaction & Scope & Optional<{ imported: object }>;

type Selection = Optional<{
  limit: number;
  min: number;
  order: "oldest" | "newest" | "random" | `data.${string}` | `-data.${string}`;
}>;

type FetchOptions = TemplateOptions & Waiting & Selection & Scope & Format;

export type TakeOptions = FetchOptions & InTransaction & Optional<{ record_ttl: Duration }>;
export type ReadOptions = FetchOptions & InTransaction & Optional<{ reader: string; ttl: Duration }>;
export type LeaseOptions = CommonOptions & Optional<{ lease: Duration }>;
export type ClaimOptions = FetchOptions &
  LeaseOptions &
  Optional<{
    /** With false, the lease is left to run out unless someone calls `renew`. */
    renew: boolean;
    /** With false, the claim counts no attempt, so its lapse never makes the entry dead. */
    counted: boolean;
  }>;
export type HoldOptions = Omit<ClaimOptions, "limit" | "min" | "renew" | "counted"> & Optional<{ pattern: Pattern }>;

/** For overloads: one entry or many, and whether the wait can run out. */
export type One = { limit?: undefined };
export type Many = { limit: number };
export type Endless = { wait?: undefined | "forever" };

type Release = Optional<{ delay: Duration; needs: readonly Need[] }>;
type Failure = Optional<{ delay: Duration; error: string; retry: boolean }>;
type Bodies = Optional<{ bodies: boolean }>;

export type AckOptions = CommonOptions & InTransaction & { result?: unknown };
export type RenewOptions = LeaseOptions & { progress?: unknown };
export type ReleaseOptions = CommonOptions & Release;
export type FailOptions = CommonOptions & Failure;
export type ShowOptions = CommonOptions & Format & Optional<{ mediation: boolean }>;
export type OutcomeOptions = ShowOptions & Waiting;
export type DeleteOptions = CommonOptions & InTransaction & Optional<{ if_version: number }>;
type Revision = Timing &
  Optional<{
    if_version: number;
    claim: string;
    needs: readonly Need[];
    priority: number | bigint;
  }>;
export type UpdateOptions = CommonOptions & InTransaction & Revision;
type InState = TemplateOptions &
  Optional<{ state: State | "all"; ids: readonly string[]; flow: string; cause: string }>;
export type RetryOptions = InState & Optional<{ unchanged_since: string }>;
export type ListOptions = InState &
  Scope &
  Format &
  Bodies &
  Optional<{ limit: number; after: string; order: "oldest" | "newest" }>;
export type CountOptions = InState & Scope & Optional<{ by: "type" | "state" | "cause" | `data.${string}` }>;
export type PurgeOptions = RetryOptions & Scope & Optional<{ dry_run: boolean }>;
export type ExplainOptions = CommonOptions & Narrowing & Optional<{ reader: string }>;
export type FollowOptions = TemplateOptions &
  Format &
  Bodies &
  Waiting &
  Optional<{ after: string; current: boolean; limit: number }>;
export type ChangesOptions = FollowOptions & Optional<{ cursors: boolean }>;
export type AtomicOptions = CommonOptions & Waiting & InTransaction;
export type BeginOptions = LeaseOptions & Optional<{ mode: "locking" | "optimistic" }>;
export type QueryOptions = CommonOptions & Waiting & Scope & Format & Optional<{ mediation: boolean }>;
export type CallOptions = Omit<CommonOptions, "request_id"> & Placement & Waiting & { result: string };
export type SubmitOptions = CommonOptions & Omit<Placement, "format" | "graph"> & InTransaction;
export type ResultOptions = Waiting & Optional<{ signal: AbortSignal }>;
export type PresenceOptions = Omit<CommonOptions, "request_id"> & Pick<Placement, "ttl" | "priority" | "to">;

/** An entry to be written as part of something else. */
export type NewEntry = { type: string; data: object | string } & Placement;

type StepTemplate = { type: string; pattern?: Pattern } & Narrowing;

export type Step = Optional<{ as: Identity }> &
  (
    | ({ op: "write"; name?: string } & NewEntry)
    | ({ op: "read" | "take" } & StepTemplate & Selection)
    | ({ op: "claim"; lease?: Duration; counted?: boolean } & StepTemplate & Selection)
    | ({ op: "absent" } & StepTemplate)
    | { op: "ack"; claim: string; result?: unknown }
    | ({ op: "release"; claim: string } & Release)
    | ({ op: "fail"; claim: string } & Failure)
    | ({ op: "update"; id: string; patch: Patch } & Revision)
    | { op: "delete"; id: string; if_version?: number }
  );

export type ConnectOptions = Optional<{
  /** Used in place of the space in the URL. */
  space: string;
  token: string;
  /** Sent as `as` with every call. */
  identity: Identity;
  /** Certificates to trust for `tupleds://` in place of the system's, as PEM text. Node.js only. */
  ca: string;
  /** How long a call tries to reach a server before it gives up with nothing sent. 10 s unless given. */
  timeout: Duration;
  /** Aborts the connecting, and nothing after it. */
  signal: AbortSignal;
}>;
