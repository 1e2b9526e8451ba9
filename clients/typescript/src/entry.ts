// What the server sends. Members keep the names that they have in every other interface.

/** An integer that a `number` cannot hold safely is a `bigint`. */
export type Json = null | boolean | number | bigint | string | Json[] | { [name: string]: Json };

/** The type of an entry's data when the caller names none. */
export type Data = { [name: string]: Json };

export type LiveState = "blocked" | "ready" | "delayed" | "claimed" | "dead" | "moving";

/** How an entry with a `record_ttl` went. Only `ack` gives `done`. */
export type RecordState = "done" | "taken" | "deleted" | "expired" | "moved";

export type State = LiveState | RecordState;

/** The pauses between attempts. */
export interface Backoff {
  first?: string | 0;
  factor?: number;
  max?: string | 0;
  /** 0.5 takes up to half off each pause, at random. */
  jitter?: number;
}

/** How one of an entry's needs ended. */
export interface Input {
  id: string;
  state: State;
  type?: string;
  /** Missing if its ack gave none, or it is `too_large` or `withheld`. */
  result?: Json;
  error?: string;
  /** The results together are over the server's limit on a reply, and this one is left out. */
  too_large?: true;
  /** The claimer's token may not read the result. */
  withheld?: true;
}

/** Who is calling. It is used for routing, and is no proof. */
export interface Identity {
  instance?: string;
  app?: string;
  device?: string;
  person?: string;
  group?: string | string[];
}

/** Times are RFC 3339 text, which `new Date` reads. */
export interface Entry<T = Data> {
  id: string;
  type: string;
  data: T;
  state: State;
  version: number;
  written_at: string;
  key?: string;
  priority?: number | bigint;
  lane?: string;
  ready_at?: string;
  expires_at?: string;
  attempts?: number;
  max_attempts?: number;
  error?: string;
  from?: Identity;
  to?: Identity;
  holder?: Identity;
  lease_until?: string;
  origin?: string;
  /** The space that has it, only in a list with a scope. This one is `local`. */
  space?: string;
  graph?: string;
  rdf?: string;
  record_ttl?: string;
  time_limit?: string;
  backoff?: Backoff;
  meta?: Data;
  on_conflict?: "once";
  needs?: string[];
  on_failure?: "run";
  /** From `show` of a blocked entry: the needs that it still waits for. */
  outstanding?: string[];
  /** From `take` and `claim`: one for each need, in order. */
  inputs?: Input[];
  /** The delay that starts once it is unblocked. */
  delay?: string;
  body?: Uint8Array;
  /** Takes the place of `body` in `list` and `follow`, unless they are given `bodies`. */
  body_size?: number;
  content_type?: string;
  started_at?: string;
  finished_at?: string;
  progress?: Json;
  /** The last five failures. */
  errors?: { at: string; error: string }[];
  result?: Json;
  moved_to?: string;
}

export interface ClaimedEntry<T = Data> extends Entry<T> {
  claim: string;
  /** Only ever rises within a space, so that another system can refuse a holder who has been succeeded. */
  fence: number | bigint;
}

export interface Written {
  id: string;
  version: number;
  kept?: true;
  /** Set if the entry that was kept is dead, and so will not run until it is retried, or is done. */
  state?: "dead" | "done";
  consumed?: true;
  graph?: string;
}

export interface Ok {
  ok: true;
}

export interface Acked extends Ok {
  /** The entry was replaced while it was claimed, so it stays, and runs once more with its new data. */
  again?: true;
}

export type StepResult<T = Data> = Entry<T> | ClaimedEntry<T> | Entry<T>[] | Written | Acked | { state: State };

export interface Page<T = Data> {
  entries: Entry<T>[];
  /** Pass it as `after`. It is null on the last page. */
  next: string | null;
  unreachable?: string[];
}

export interface Count {
  count: number;
  groups?: { value?: Json; count: number }[];
  unreachable?: string[];
}

export type ChangeKind =
  | "current"
  | "written"
  | "updated"
  | "ready"
  | "claimed"
  | "progress"
  | "released"
  | "dead"
  | "taken"
  | "acked"
  | "deleted"
  | "expired"
  | "moved";

/**
 * With `scope`, each has the `space` that it happened in, and this one is `local`. A `gap` says that some changes of its
 * space are lost, so a copy should drop that space's entries.
 */
export type Change<T = Data, Mark = "synced"> = { at: string; cursor?: string; space?: string } & (
  | { event: ChangeKind; entry: Entry<T>; matches?: false }
  | { event: Mark; entry?: undefined; unreachable?: string[] }
);

export interface Changes<T = Data, Mark = "synced"> {
  events: Change<T, Mark>[];
  cursor: string;
  unreachable?: string[];
}

/** What keeps a matching entry from being handed out. */
export interface Obstacle {
  id: string;
  obstacle: "needs" | "lane" | "limit";
  lane?: string;
  /** The limit's name, which only admins see. */
  limit?: string;
  reason?: "paused" | "running" | "rate";
  time_left?: string;
  waits_for?: { id: string; type: string; state: State; holder?: Identity; time_left?: string }[];
}

export interface Explanation {
  matches: number;
  available: number;
  blocked: Partial<
    Record<"delayed" | "claimed" | "dead" | "moving" | "lane" | "routed" | "needs" | "limit" | "read", number>
  >;
  in_the_way?: Obstacle[];
  examined: number;
  nearest: { id: string; type: string; reasons: string[] }[];
  search: { type: string; method: "index" | "scan"; field?: string }[];
  similar_types?: string[];
}

export interface Waiter {
  op: string;
  type?: string;
  pattern?: Json;
  id?: string;
  key?: string;
  as?: Identity;
  reader?: string;
  min?: number;
  since: string;
  until?: string;
  steps?: { op: string; type?: string; pattern?: Json }[];
}

export interface OpenTransaction {
  /** What `abort` takes. */
  txn: string;
  [member: string]: Json;
}

export interface Histogram {
  count: number;
  sum_ms: number;
  /** Cumulative. */
  buckets: { up_to_ms: number; count: number }[];
}

export interface Stats {
  space: string;
  now: string;
  entries: number;
  bytes: number;
  waiters: number;
  followers: number;
  transactions: number;
  history_bytes: number;
  states: Partial<Record<LiveState, number>>;
  /** Ready entries that a limit keeps from being handed out. */
  held_back: number;
  records: Partial<Record<RecordState, number>>;
  /** Records that went early, to make room. */
  records_shed: number;
  timings: { type: string; waiting: Histogram; running: Histogram }[];
  events: Partial<Record<ChangeKind, number>>;
  types: {
    type: string;
    entries: number;
    states: Partial<Record<LiveState, number>>;
    held_back?: number;
    oldest_ready_at?: string;
    indexes?: string[];
  }[];
}

export interface SpaceSize {
  name: string;
  entries: number;
  bytes: number;
}

export interface RdfTerm {
  type: "uri" | "literal" | "bnode";
  value: string;
  datatype?: string;
  "xml:lang"?: string;
}

/** SELECT gives `results`, ASK gives `boolean`, and CONSTRUCT and DESCRIBE give `rdf`. */
export interface QueryResult {
  /** With a `scope`, the linked spaces that did not answer. */
  unreachable?: string[];
  head?: { vars?: string[] };
  results?: { bindings: Record<string, RdfTerm>[] };
  boolean?: boolean;
  rdf?: string;
}
