// Finds out whether a rule would loop, by having the server fire it in an atomic that cannot succeed.

/** @import { Entry } from "./replies.js" */
import { run } from "./api.js";
import { Raw } from "./json.js";

/** No entry has this id, so all the steps before it are undone. */
const IMPOSSIBLE = { op: "read", type: "*", id: "e0" };
const OF_TYPE = { string: "x", number: 1, integer: 1, boolean: true, null: null, array: [], object: {} };

/** A value that is likely to match a pattern. @param {any} pattern @returns {unknown} */
function exampleOf(pattern) {
  if (typeof pattern !== "object" || pattern === null) return pattern;
  if (Array.isArray(pattern)) return pattern.map(exampleOf);
  const { $eq, $in, $gte, $lte, $gt, $lt, $prefix, $type, $contains, $subset, $and, $or } = pattern;
  const above = typeof $gt === "number" ? Math.min($gt + 1, ($gt + ($lt ?? Infinity)) / 2) : $gt && `${$gt}x`;
  const below = typeof $lt === "number" ? $lt - 1 : $lt && "";
  const parts = [...($and ?? []), ...($or ?? []).slice(0, 1)].map(exampleOf);
  const simple = [$eq, $in?.[0], $gte, $lte, above, below, $prefix, $subset, Reflect.get(OF_TYPE, $type)];
  const [given] = [...simple, $contains === undefined ? undefined : [exampleOf($contains)]].filter(
    (one) => one !== undefined,
  );
  if (given !== undefined) return given;
  const fields = Object.entries(pattern).filter(([name, test]) => !/^\$(?!\$)/.test(name) && test?.$exists !== false);
  return Object.assign(
    Object.fromEntries(fields.map(([name, test]) => [name.replace(/^\$/, ""), exampleOf(test)])),
    ...parts,
  );
}

/** Adds what the rules' paths name, since a missing one would stop them early. @param {any} data @param {string} rules */
function withPaths(data, rules) {
  for (const [, path = ""] of rules.matchAll(/"\$\.([^"\\]+)"/g)) {
    let place = data;
    for (const name of path.split(".")) {
      if (typeof place !== "object" || place === null || name === "__proto__") break;
      if (!Object.hasOwn(place, name)) place[name] = {};
      place = place[name];
    }
  }
  // An empty object would not do as a key or a lane.
  return JSON.parse(JSON.stringify(data), (name, value) => (name && JSON.stringify(value) === "{}" ? "x" : value));
}

/**
 * The names of the rules in a loop that this rule would start, for an entry made from its pattern or one in the space.
 * @param {string} space @param {string} name @param {Raw} rule @param {Entry | undefined} old
 * @returns {Promise<string[] | undefined>}
 */
export async function loopOf(space, name, rule, old) {
  const { type, pattern = {} } = JSON.parse(rule.text);
  const [others, present] = await Promise.all([
    run(space, "list", { type: "=sys.rule", limit: 1000 }),
    // Whatever is wrong with the template, saving the rule will say so.
    run(space, "list", { type, pattern: rule.members().get("pattern"), limit: 1 }).catch(() => ({ entries: [] })),
  ]);
  const texts = [rule, ...others.entries.map(({ data }) => data)].map(({ text }) => text).join();
  const data = Raw.of(withPaths(exampleOf(pattern), texts));
  const outputs = JSON.parse(rule.text).write?.map(Object) ?? [];
  const types = [...type.split(","), ...outputs.map((/** @type {{type: string}} */ output) => output.type)];
  const samples = [
    ...present.entries,
    ...[...new Set(types)].map((one) => ({ type: one.trim().replace(/^=/, ""), data })),
  ];
  const change = [
    ...(old && others.entries.some(({ id }) => id === old.id) ? [{ op: "delete", id: old.id }] : []),
    { op: "write", type: "sys.rule", key: name, data: rule },
  ];
  for (const sample of samples) {
    const steps = [...change, { op: "write", type: sample.type, data: sample.data }, IMPOSSIBLE];
    const refusal = await run(space, "atomic", { steps }).then(String, (error) => error.message);
    const chain = /rules loop, or chain over \d+ deep: (.*); narrow/s.exec(refusal)?.[1];
    const names = [...new Set(chain?.split(" -> "))];
    if (names.includes(JSON.stringify(name))) return names;
  }
  return undefined;
}
