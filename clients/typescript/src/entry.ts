// What the server sends. Members keep the names that they have in every other interface.

/** An integer that a `number` cannot hold safely is a `bigint`. */
export type Json = null | boolean | number | bigint | string | Json[] | { [name: string]: Json };

/** The type of an entry's data when the caller names none. */
export type Data = { [name: string]: Json };

export type State = "ready" | "delayed" | "claimed" | "dead" | "moving";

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
  graph?: string;
  rdf?: string;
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
  /** Set if the entry that was kept is dead, and so will not run until it is retried. */
  state?: "dead";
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

export type StepResult<T = Data> = Entry<T> | ClaimedEntry<T> | Entry<T>[] | Written | Acked;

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
  | "released"
  | "dead"
  | "taken"
  | "acked"
  | "deleted"
  | "expired"
  | "moved";

export type Change<T = Data> =
  | { event: ChangeKind; at: string; entry: Entry<T>; matches?: false; cursor?: string }
  | { event: "synced"; at: string; entry?: undefined; cursor?: string };

export interface Changes<T = Data> {
  events: Change<T>[];
  cursor: string;
}

export interface Explanation {
  matches: number;
  available: number;
  blocked: Partial<Record<"delayed" | "claimed" | "dead" | "moving" | "lane" | "routed", number>>;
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

export interface Stats {
  space: string;
  now: string;
  entries: number;
  bytes: number;
  waiters: number;
  followers: number;
  transactions: number;
  history_bytes: number;
  states: Partial<Record<State, number>>;
  events: Partial<Record<ChangeKind, number>>;
  types: {
    type: string;
    entries: number;
    states: Partial<Record<State, number>>;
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
  head?: { vars?: string[] };
  results?: { bindings: Record<string, RdfTerm>[] };
  boolean?: boolean;
  rdf?: string;
}
