// Questions about many entries at once.

/** @import { Entry } from "./replies.js" */
import { request, run } from "./api.js";
import { Raw } from "./json.js";

/** Under the server's usual `--max-batch`, and quick to send. */
const PAGE = 1000;

/** @typedef {Omit<Entry, "data" | "priority" | "result" | "progress" | "meta" | "backoff"> & {data: unknown, progress?: unknown}} Outline */
/** @typedef {{value: Raw | undefined, count: number}} Group */

/** @param {string} space @param {string} op @param {object} body @param {AbortSignal} signal @returns {Promise<string>} */
async function textOf(space, op, body, signal) {
  return String(await request(`spaces/${encodeURIComponent(space)}/${op}`, { body, signal, read: (text) => text }));
}

/**
 * Lists up to `most` entries. The browser's own parser is far quicker than ours and rounds long numbers, so their data
 * serves for labels and is never written back.
 * @param {string} space @param {object} template @param {number} most @param {AbortSignal} signal
 */
export async function outlines(space, template, most, signal) {
  /** @type {Outline[]} */
  const found = [];
  /** @type {string | null | undefined} */
  let after;
  do {
    const limit = Math.min(PAGE, most - found.length);
    const page = JSON.parse(await textOf(space, "list", { ...template, limit, after }, signal));
    found.push(...page.entries);
    after = page.next;
  } while (after && found.length < most);
  return { entries: found, hasMore: Boolean(after) };
}

/**
 * Counts by a field, largest group first, with each value spelled as it was written.
 * @param {string} space @param {object} template With `by`. @param {AbortSignal} signal @returns {Promise<Group[]>}
 */
export async function groups(space, template, signal) {
  const reply = new Raw((await textOf(space, "count", template, signal)).trim());
  return (reply.members().get("groups")?.items() ?? []).map((group) => {
    const members = group.members();
    return { value: members.get("value"), count: Number(members.get("count")?.text) };
  });
}

/**
 * Gives how many of the matches have stopped being dead. The server's count may leave out those that come back with a need.
 * @param {string} space @param {object[]} selections @param {string} [cursor] What has changed since is left alone.
 */
export async function retryAll(space, selections, cursor) {
  /** @param {"count" | "retry"} op @param {object} more */
  const sum = async (op, more = {}) => {
    let total = 0;
    for (const selection of selections) total += (await run(space, op, { ...selection, state: "dead", ...more })).count;
    return total;
  };
  const before = await sum("count");
  const retried = await sum("retry", { unchanged_since: cursor });
  return Math.max(retried, before - (await sum("count")));
}

/** Whether needs join it to any other entry. @param {string} space @param {string} id @param {AbortSignal} [signal] */
export async function hasFlow(space, id, signal) {
  return (await run(space, "count", { type: "*", state: "all", flow: id }, signal)).count > 1;
}

/** @param {string[]} ids @returns {string[][]} As many as one request takes. */
export function batches(ids) {
  return Array.from({ length: Math.ceil(ids.length / PAGE) }, (_, at) => ids.slice(at * PAGE, (at + 1) * PAGE));
}
