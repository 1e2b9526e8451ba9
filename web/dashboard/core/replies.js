// The shapes of the server's replies, after `decode`.

/** @import { Raw } from "./json.js" */

/** @typedef {Record<string, string | string[]>} Identity */
/** @typedef {Partial<Record<string, number>>} Tally */

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} type
 * @property {Raw} data
 * @property {string} state
 * @property {number} version
 * @property {string} written_at
 * @property {string} [key]
 * @property {Raw} [priority]
 * @property {string} [lane]
 * @property {string} [ready_at]
 * @property {string} [expires_at]
 * @property {number} [attempts]
 * @property {number} [max_attempts]
 * @property {string} [error]
 * @property {{at: string, error: string}[]} [errors]
 * @property {Identity} [from]
 * @property {Identity} [to]
 * @property {Identity} [holder]
 * @property {string} [lease_until]
 * @property {string} [origin]
 * @property {string} [graph]
 * @property {string} [rdf]
 * @property {string} [record_ttl]
 * @property {string} [time_limit]
 * @property {Raw} [backoff]
 * @property {Raw} [meta]
 * @property {string[]} [needs]
 * @property {string[]} [outstanding]
 * @property {string} [content_type]
 * @property {string} [body]
 * @property {string} [started_at]
 * @property {string} [finished_at]
 * @property {Raw} [progress]
 * @property {Raw} [result]
 * @property {string} [moved_to]
 * @property {string} [delay] Of a blocked entry: it starts when the entry is unblocked.
 */

/** @typedef {{type?: string, pattern?: Raw, id?: string, key?: string, from?: object, graph?: string}} Template */
/** @typedef {Template & {op: string, as?: Identity, reader?: string, min?: number}} Want */
/** @typedef {Want & {since: string, until?: string, steps?: Want[]}} Waiter */
/** @typedef {{event: string, at: string, entry?: Entry, matches?: boolean, space?: string}} Change */
/** @typedef {{type: string, entries: number, states: Tally, held_back?: number, oldest_ready_at?: string, indexes?: string[]}} TypeStats */
/** @typedef {{count: number, sum_ms: number, buckets: {up_to_ms: number, count: number}[]}} Histogram */
/** @typedef {{type: string, waiting: Histogram, running: Histogram}} Timing */
/** @typedef {{name: string, entries: number, bytes: number}} SpaceSize */
/** @typedef {{name?: string, rights?: string[], spaces?: string[], types?: string[], graphs?: string[], public_url?: string}} Caller */

/**
 * @typedef {object} Stats
 * @property {string} now
 * @property {number} entries
 * @property {number} bytes
 * @property {number} waiters
 * @property {number} followers
 * @property {number} transactions
 * @property {number} history_bytes
 * @property {Tally} states
 * @property {number} [held_back]
 * @property {Tally} [records]
 * @property {Tally} events
 * @property {{type: string, events: Tally}[]} events_by_type
 * @property {number} type_count
 * @property {TypeStats[]} types
 * @property {Timing[]} [timings]
 * @property {{name: string, running: number, handed_out: number}[]} [limits] The largest, if there are very many.
 */

/**
 * @typedef {object} Explanation
 * @property {number} matches
 * @property {number} available
 * @property {Tally} [blocked]
 * @property {{limit?: string, reason?: string, time_left?: string,
 *   waits_for?: Pick<Entry, "id" | "type" | "state" | "holder">[]}[]} [in_the_way]
 * @property {number} examined
 * @property {{id: string, type: string, reasons: string[]}[]} [nearest]
 * @property {{type: string, method: string, field?: string}[]} [search]
 * @property {string[]} [similar_types]
 */

/**
 * @typedef {object} Replies The reply to each operation.
 * @property {{id: string, kept?: boolean, consumed?: boolean}} write
 * @property {Entry | null} take
 * @property {Entry} show
 * @property {Entry} update
 * @property {unknown} delete
 * @property {unknown} drop
 * @property {{id?: string, consumed?: boolean}[] | null} atomic
 * @property {{entries: Entry[], next?: string | null, unreachable?: string[]}} list
 * @property {{count: number, groups?: {value?: unknown, count: number}[]}} count
 * @property {{count: number}} purge
 * @property {{count: number}} retry
 * @property {{events: Change[], cursor: string, unreachable?: string[]}} follow
 * @property {Explanation} explain
 * @property {{waiters: Waiter[]}} waiters
 * @property {Stats} stats
 */

const STATES = ["ready", "claimed", "delayed", "blocked", "dead", "moving"];
/** The states of the record that an entry may leave. */
export const ENDINGS = ["done", "taken", "deleted", "expired", "moved"];

/** Those that most spaces never have are shown only when there are some. @param {(state: string) => unknown} has */
export function statesToShow(has) {
  return STATES.filter((state) => !["blocked", "moving"].includes(state) || has(state));
}
