// Answers "why is nobody taking this?", by asking the server to explain the entry to each kind of waiter.

/** @import { Child } from "../core/dom.js" */
/** @import { Entry, Explanation, Waiter, Want } from "../core/replies.js" */
import { run } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted, relative, who } from "../core/format.js";
import { Raw } from "../core/json.js";
import { coversType } from "../core/pattern.js";
import { link } from "../core/route.js";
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
    const { type, pattern } = taker.want;
    const explanation = await run(space, "explain", { type, pattern, id: entry.id, as: taker.waiter.as }, signal);
    return finding(taker, obstacles(entry, taker, explanation));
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
    for (const want of (waiter.steps ?? [waiter]).filter(({ op }) => op === "take" || op === "claim")) {
      const { op, type, pattern, id, key } = want;
      const kind = Raw.of({ op, type, pattern, id, key, as: waiter.as, min: waiter.min, via: waiter.op }).text;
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

/** @param {Entry} entry @param {Taker} taker @param {Explanation} explanation */
function obstacles(entry, { waiter, want }, { matches, blocked, nearest }) {
  if (want.id !== undefined && want.id !== entry.id) return [`It wants only the entry ${want.id}.`];
  if (want.key !== undefined && want.key !== entry.key) return [`It wants only the key “${want.key}”.`];
  if (matches === 0) return nearest?.find(({ id }) => id === entry.id)?.reasons ?? ["The pattern does not match."];
  if (blocked?.routed) return [`The entry is addressed to ${who(entry.to)}.`];
  if ((waiter.min ?? 1) > 1) return [`It matches, but the caller wants ${waiter.min} at once.`];
  if (waiter.steps) return ["It matches, but the caller's other steps cannot all succeed yet."];
  return ["The type and pattern match. The caller may also ask for a certain writer or graph."];
}

/** @param {Taker} taker @param {string[]} reasons */
function finding({ waiter, want, count }, reasons) {
  const name = `${count > 1 ? `${count} × ` : ""}${who(waiter.as) || "unnamed caller"}`;
  return h(
    "li",
    {},
    h("div", {}, h("b", {}, name), ` would ${want.op} ${want.type} `, jsonLine(want.pattern)),
    reasons.map((reason) => h("div", { class: "reason" }, reason)),
  );
}
