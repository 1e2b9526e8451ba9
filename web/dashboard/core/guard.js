// Makes an action hit what was shown, or else nothing.

/** @import { Entry } from "./replies.js" */
import { hasCode, run } from "./api.js";
import { who } from "./format.js";

const LONGEST_QUOTE = 200;

/** What a refusal has told the user of an entry since it was shown; null if it has gone. @type {WeakMap<Entry, Entry | null>} */
const told = new WeakMap();

/** Anything that changes in a space after this returns is spared by `unchanged_since`. @param {string} space @param {string} type */
export async function now(space, type) {
  return (await run(space, "follow", { type, limit: 1 })).cursor;
}

/**
 * Gives the entry as the server has it, or null if it has gone, provided that the user knows it to be so. Otherwise it
 * throws, saying what has changed; the user then knows, so the same action can be repeated.
 * @param {string} space @param {Entry} shown @returns {Promise<Entry | null>}
 */
export async function asShown(space, shown) {
  const known = told.has(shown) ? told.get(shown) : shown;
  const current = await run(space, "show", { id: shown.id }).catch((error) => {
    if (hasCode(error, "NOTFOUND")) return null;
    throw error;
  });
  const change = known ? describeChange(known, current) : undefined;
  if (!change) return current;
  told.set(shown, current);
  const again = current ? " Try again to go ahead all the same." : "";
  throw new Error(`Nothing was done, because ${shown.key ?? shown.id} ${change}.${again}`);
}

/**
 * Runs an action on an entry that is still as it was shown. The action must pass the server a guard for the moment in
 * between: `if_version`, or the selector of `purge` and `retry`. It gives false if that found nothing.
 * @template Result
 * @param {string} space @param {Entry} shown
 * @param {(entry: Entry, selector: object) => Promise<Result | false>} act @returns {Promise<Result>}
 */
export async function guarded(space, shown, act) {
  const type = `=${shown.type}`;
  const cursor = await now(space, type);
  const entry = await asShown(space, shown);
  if (!entry) throw new Error(`Nothing was done, because ${shown.id} has left the space.`);
  try {
    const result = await act(entry, { type, id: entry.id, state: entry.state, unchanged_since: cursor });
    if (result !== false) return result;
    throw new Error(`Nothing was done: ${shown.id} is in use, or something holds it back. Its page says what.`);
  } catch (error) {
    // A change in that moment is told in the same words as an earlier one.
    if (!hasCode(error, "UNREACHABLE") && !hasCode(error, "INDOUBT")) await asShown(space, shown);
    throw error;
  }
}

/** @param {Entry} known @param {Entry | null} current */
function describeChange(known, current) {
  if (!current) return "has left the space meanwhile";
  const isClaimedAnew = known.attempts !== current.attempts || who(known.holder) !== who(current.holder);
  const changes = [];
  if (current.state === "claimed" && (known.state !== "claimed" || isClaimedAnew)) {
    changes.push(`has been claimed${current.holder ? ` by ${who(current.holder)}` : ""} and is running`);
  } else if (current.state !== known.state) {
    changes.push(`has gone from ${known.state} to ${current.state}`);
  }
  if (current.version !== known.version) {
    const { text } = current.data;
    const data = text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}…` : text;
    changes.push(`has been changed by someone else: version ${current.version} has the data ${data}`);
  }
  return changes.join(", and ");
}
