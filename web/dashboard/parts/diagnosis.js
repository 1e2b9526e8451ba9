// Answers "why is nobody taking this?", by asking the server to explain the entry to each kind of waiter.

/** @import { Child } from "../core/dom.js" */
/** @import { Entry, Explanation, Waiter, Want } from "../core/replies.js" */
import { run } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted, relative, who } from "../core/format.js";
import { Raw } from "../core/json.js";
import { coversType } from "../core/pattern.js";
import { link } from "../core/route.js";
import { examine, explainWant, isTaker } from "../core/wants.js";
import { jsonLine } from "./widgets.js";

const MOST_KINDS = 8;

/** @typedef {{waiter: Waiter, want: Want, count: number}} Taker Waiters that ask alike. */

/** @param {string} space @param {Entry} entry @param {AbortSignal} signal @returns {Promise<Child[]>} */
export async function diagnose(space, entry, signal) {
  const barred = stateVerdict(entry);
  if (barred) return [verdict(barred)];
  const [own, { waiters }] = await Promise.all([
    run(space, "explain", { type: `=${entry.type}`, id: entry.id, as: entry.to }, signal),
    run(space, "waiters", {}, signal),
  ]);
  if (own.blocked?.lane)
    return [verdict(`It is behind another entry in the lane “${entry.lane}”, which must go first.`)];
  if (own.blocked?.limit) return [verdict(heldBack(own))];
  if (own.blocked?.claimed)
    return [verdict("An open transaction has taken it. It comes back if that does not commit.")];
  const all = takers(waiters);
  const near = all.filter(({ want }) => coversType(want.type ?? "*", entry.type));
  if (near.length === 0) return nobodyWaits(space, entry, all, signal);
  const findings = near.slice(0, MOST_KINDS).map(async (taker) => {
    return finding(taker, await obstacles(space, entry, taker, signal));
  });
  const total = near.reduce((sum, { count }) => sum + count, 0);
  return [
    verdict(`${counted(total, "caller waits", "callers wait")} for this type, but not for this entry.`),
    h("ul", { class: "findings" }, await Promise.all(findings)),
    near.length > MOST_KINDS && h("p", { class: "muted" }, `And ${counted(near.length - MOST_KINDS, "more kind")}.`),
  ];
}

/** @param {string} text */
function verdict(text) {
  return h("p", { class: "verdict" }, text);
}

/** @param {Explanation} explanation */
function heldBack({ in_the_way: obstacles }) {
  const { limit, reason, time_left: left } = obstacles?.[0] ?? {};
  const name = limit ? `The limit “${limit}”` : "A limit";
  if (reason === "paused") return `${name} has paused it.`;
  if (reason === "rate") return `${name} holds it back for ${left}, to keep to its rate.`;
  return `${name} holds it back until fewer are running.`;
}

/** @param {Entry} entry */
function stateVerdict({ state, holder, ready_at: readyAt, attempts, outstanding = [] }) {
  if (state === "blocked") return `It is blocked, and still needs ${counted(outstanding.length, "entry", "entries")}.`;
  if (state === "claimed") return `Somebody has: it is claimed${holder ? ` by ${who(holder)}` : ""}.`;
  if (state === "delayed") return `It is delayed, and nobody can have it yet. It is due ${relative(readyAt ?? "")}.`;
  if (state === "dead")
    return `It is dead after ${counted(attempts ?? 0, "attempt")}, and stays so until it is retried.`;
  return state === "moving" && "It is on its way to another space.";
}

/** @param {Waiter[]} waiters */
function takers(waiters) {
  /** @type {Map<string, Taker>} */
  const kinds = new Map();
  for (const waiter of waiters) {
    for (const want of (waiter.steps ?? [waiter]).filter(isTaker)) {
      const kind = Raw.of({ ...want, since: undefined, until: undefined, steps: waiter.steps }).text;
      kinds.set(kind, { waiter, want, count: (kinds.get(kind)?.count ?? 0) + 1 });
    }
  }
  return [...kinds.values()];
}

/** @param {string} space @param {Entry} entry @param {Taker[]} others @param {AbortSignal} signal */
async function nobodyWaits(space, { type }, others, signal) {
  const { count: held } = await run(space, "count", { type: `=${type}`, state: "claimed" }, signal);
  const wanted = [...new Set(others.map(({ want }) => want.type))].slice(0, MOST_KINDS);
  const busy = h("a", { href: link(space, "entries", { type: `=${type}`, state: "claimed" }) }, `${held} of this type`);
  return [
    verdict(`Nobody is waiting to take or claim ${type}.`),
    held > 0
      ? h("p", {}, "Workers hold ", busy, ", so they may all be busy.")
      : h("p", {}, "To start a worker: ", h("code", {}, `tupled work ${type} --space ${space} -- COMMAND`)),
    wanted.length > 0 && h("p", { class: "muted" }, `Callers are waiting for other types: ${wanted.join(", ")}.`),
  ];
}

/** @param {string} space @param {Entry} entry @param {Taker} taker @param {AbortSignal} signal */
async function obstacles(space, entry, { waiter, want }, signal) {
  if (want.id !== undefined && want.id !== entry.id) return [`It wants only the entry ${want.id}.`];
  const { matches, blocked, nearest } = await explainWant(space, { ...want, id: entry.id }, signal);
  if (matches === 0) return nearest?.[0]?.reasons ?? ["The pattern does not match."];
  if (blocked?.routed) return [`The entry is addressed to ${who(entry.to)}.`];
  if (!waiter.steps && !want.min) return ["The template matches. The caller may also have a condition on the graph."];
  const unmet = (await examine(space, waiter.steps ?? [want], signal)).filter(({ isMet }) => !isMet);
  if (unmet.length === 0) return ["It matches, but the caller's steps cannot all succeed together yet."];
  return unmet.map(({ want: other, verdict }) =>
    other === want ? verdict : `It matches, but the step “${other.op} ${other.type}” is in the way. ${verdict}`,
  );
}

/** What a caller waits for, in a line. @param {Want} want @returns {Child[]} */
export function wantLine({ op, type, pattern, id, key, from, graph, reader, min = 1 }) {
  const narrowing = [
    id && `id ${id}`,
    key && `key ${key}`,
    from && `from ${JSON.stringify(from)}`,
    graph && `graph ${graph}`,
    reader !== undefined && `as the reader ${reader}`,
    min > 1 && `${min} at once`,
  ].filter(Boolean);
  const more = narrowing.length > 0 && h("small", {}, narrowing.join(" · "));
  return [op === "absent" ? "see no " : `${op} `, h("b", {}, type), " ", pattern && jsonLine(pattern), more];
}

/** @param {Taker} taker @param {string[]} reasons */
function finding({ waiter, want, count }, reasons) {
  const name = `${count > 1 ? `${count} × ` : ""}${who(waiter.as) || "unnamed caller"}`;
  return h(
    "li",
    {},
    h("div", {}, h("b", {}, name), " would ", ...wantLine(want)),
    reasons.map((reason) => h("div", { class: "reason" }, reason)),
  );
}
