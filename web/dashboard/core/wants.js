// Asks the server how near a caller is to getting what it waits for.

/** @import { Explanation, Want } from "./replies.js" */
import { run } from "./api.js";
import { counted, number } from "./format.js";
import { Raw } from "./json.js";

/** @typedef {{want: Want, explanation: Explanation, isMet: boolean, verdict: string}} Finding */

/** @param {string} space @param {Want} want @param {AbortSignal} signal */
export function explainWant(space, { type = "*", pattern, id, key, from, graph, as, reader }, signal) {
  return run(space, "explain", { type, pattern, id, key, from, graph, as, reader }, signal);
}

/**
 * For one request, or for the steps of an `atomic`, in which a step cannot have what a like one before it took.
 * @param {string} space @param {Want[]} wants @param {AbortSignal} signal @returns {Promise<Finding[]>}
 */
export function examine(space, wants, signal) {
  /** @param {Want} want */
  const templateOf = (want) => Raw.of({ ...want, op: undefined, min: undefined }).text;
  const findings = wants.map(async (want, at) => {
    const rivals = wants.slice(0, at).filter((other) => isTaker(other) && templateOf(other) === templateOf(want));
    const spokenFor = rivals.reduce((sum, { min = 1 }) => sum + min, 0);
    const explanation = await explainWant(space, want, signal);
    return { want, explanation, ...judge(want, explanation, spokenFor) };
  });
  return Promise.all(findings);
}

/** @param {Want} want */
export function isTaker({ op }) {
  return op === "take" || op === "claim";
}

/** @param {Want} want @param {Explanation} explanation @param {number} spokenFor */
function judge({ op, min = 1, reader }, { matches, available, blocked = {} }, spokenFor) {
  if (op === "absent") {
    const left = Math.max(0, matches - (blocked.dead ?? 0) - spokenFor);
    const verdict = left > 0 ? `${counted(left, "match has", "matches have")} yet to go.` : "No match is left.";
    return { isMet: left === 0, verdict };
  }
  if (matches === 0) return { isMet: false, verdict: "Nothing matches." };
  // Lanes and limits govern only takes and claims.
  const count = available + (op === "read" ? (blocked.lane ?? 0) + (blocked.limit ?? 0) : 0);
  const use = reader === undefined ? `could be ${op === "read" ? "read" : "taken"} now` : "would be new to the reader";
  const verdict = [
    `${counted(matches, "entry matches", "entries match")}, and ${count ? number(count) : "none"} ${use}.`,
    spokenFor > 0 && `Earlier steps want ${number(spokenFor)}.`,
    min > 1 && count < min + spokenFor && `That is too few, since the caller wants ${number(min)} at once.`,
  ];
  return { isMet: count >= min + spokenFor, verdict: verdict.filter(Boolean).join(" ") };
}
