// Refuses the slips that would make a template match more than was meant, or nothing.

import { InvalidError } from "./errors.js";

const PICKING = ["read", "take", "claim", "absent", "purge", "retry"];
const SELECTORS = ["pattern", "id", "key", "state", "from", "where", "graph", "reader", "ids", "flow", "cause"];
const FETCHING = ["read", "take", "claim"];
const DURATION = /^([\d.]+|forever|([\d.]+(ms|[smhd]))+)$/;

/** The options that a pattern is unlikely to mean as fields: the operations that have each, and its values. */
const OPTIONS = new Map<string, [string[], RegExp]>([
  ["wait", [[...FETCHING, "follow"], DURATION]],
  ["lease", [["claim"], DURATION]],
  ["limit", [[...FETCHING, "list", "follow"], /^\d+$/]],
  ["order", [FETCHING, /^(oldest|newest|random|-?data\..+)$/]],
  [
    "state",
    [
      ["list", "count", "purge", "retry"],
      /^(blocked|ready|delayed|claimed|dead|moving|done|taken|deleted|expired|moved|all)$/,
    ],
  ],
  ["by", [["count"], /^(type|state|data\..+)$/]],
  ["dry_run", [["purge"], /^(true|false)$/]],
  ["current", [["follow"], /^true$/]],
]);

/** What follows the type in a call. As a tuple, it tells an undefined pattern from one that is left out. */
export type Matching<Pattern, Options> = [pattern?: Pattern, options?: Options];

/** Gives the arguments of an operation that takes a type and a pattern. */
export function template(op: string, type: string, rest: Matching<unknown, object | undefined>): object {
  const [pattern = {}, options] = rest as [object | null | undefined, object | undefined];
  if (rest.length > 0) checkSelectors(op, { ...options, pattern: rest[0] }, "");
  for (const [name, value] of options === undefined && pattern !== null ? Object.entries(pattern) : []) {
    const [ops, values] = OPTIONS.get(name) ?? [];
    const isOption = ops?.includes(op) && typeof value !== "object" && values?.test(String(value));
    if (isOption || value instanceof AbortSignal) {
      throw new InvalidError(
        `the pattern has "${name}", which is an option of ${op}; options come third, as in ` +
          `${op}(type, {}, { ${name} }). To match a field of the data, pass {} as the options`,
      );
    }
  }
  return { type, pattern };
}

/** Taken as not given, an unset variable would take someone else's entry, or purge everything. */
export function checkSelectors(op: unknown, given: object, place: string): void {
  if (!PICKING.includes(String(op).toLowerCase())) return;
  for (const [name, value] of Object.entries(given)) {
    if (value !== undefined || !SELECTORS.includes(name)) continue;
    const mend = name === "pattern" ? "pass {} to mean that" : "leave it out";
    throw new InvalidError(
      `${place}${name} is undefined, so the ${op} would match any entry; give a value, or ${mend}`,
    );
  }
}
