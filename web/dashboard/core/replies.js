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
 * @property {Identity} [from]
 * @property {Identity} [to]
 * @property {Identity} [holder]
 * @property {string} [lease_until]
 * @property {string} [origin]
 * @property {string} [graph]
 * @property {string} [rdf]
 */

/** @typedef {{op: string, type?: string, pattern?: Raw, id?: string, key?: string}} Want */
/** @typedef {Want & {as?: Identity, reader?: string, min?: number, since: string, until?: string, steps?: Want[]}} Waiter */
/** @typedef {{event: string, at: string, entry?: Entry, matches?: boolean}} Change */
/** @typedef {{type: string, entries: number, states: Tally, oldest_ready_at?: string, indexes?: string[]}} TypeStats */
/** @typedef {{name: string, entries: number, bytes: number}} SpaceSize */
/** @typedef {{name?: string, rights?: string[], public_url?: string}} Caller */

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
 * @property {Tally} events
 * @property {TypeStats[]} types
 */

/**
 * @typedef {object} Explanation
 * @property {number} matches
 * @property {number} available
 * @property {Tally} [blocked]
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
 * @property {{entries: Entry[], next?: string | null}} list
 * @property {{count: number, groups?: {value?: unknown, count: number}[]}} count
 * @property {{count: number}} purge
 * @property {{count: number}} retry
 * @property {{events: Change[], cursor: string}} follow
 * @property {Explanation} explain
 * @property {{waiters: Waiter[]}} waiters
 * @property {Stats} stats
 */

export const STATES = ["ready", "claimed", "delayed", "dead", "moving"];
