// Runs one case of clients/cases.json through the public methods. It runs in Node.js and in a browser.

const TEMPLATE = ["type", "pattern"];
const ARGUMENTS = {
  write: ["type", "data"],
  update: ["id", "patch"],
  atomic: ["steps"],
  cancel: ["request_id"],
  query: ["sparql"],
  ...Object.fromEntries(["show", "outcome", "delete"].map((op) => [op, ["id"]])),
  ...Object.fromEntries(["commit", "abort"].map((op) => [op, ["txn"]])),
  ...Object.fromEntries(["ack", "renew", "release", "fail"].map((op) => [op, ["claim"]])),
  ...Object.fromEntries("read take claim list count purge retry follow explain".split(" ").map((op) => [op, TEMPLATE])),
};

function perform(space, op, args) {
  const names = ARGUMENTS[op] ?? [];
  const options = Object.fromEntries(Object.entries(args).filter(([name]) => !names.includes(name)));
  if (op === "claim") options.renew = false;
  return space[op === "follow" ? "changes" : op](
    ...names.map((name) => (name === "pattern" && !(name in args) ? {} : args[name])),
    options,
  );
}

function substitute(value, saved) {
  if (typeof value === "string") return saved.get(/^\$\{(\w+)\}$/.exec(value)?.[1]) ?? value;
  if (Array.isArray(value)) return value.map((item) => substitute(item, saved));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, substitute(item, saved)]));
}

function fits(actual, expected, exactly) {
  if (typeof expected !== "object" || expected === null) return actual === expected;
  if (typeof actual !== "object" || actual === null || Array.isArray(actual) !== Array.isArray(expected)) return false;
  const sameSize = Object.keys(actual).length === Object.keys(expected).length;
  if ((exactly || Array.isArray(expected)) && !sameSize) return false;
  return Object.entries(expected).every(([name, item]) => fits(actual[name], item, exactly));
}

const at = (value, pointer) =>
  pointer
    .split("/")
    .slice(1)
    .reduce((inner, name) => inner?.[name], value);

const show = (value) => JSON.stringify(value, (_, item) => (typeof item === "bigint" ? `${item}n` : item));

function holds(step, result) {
  if (step.no_match || result === null) return step.no_match && result === null;
  return (
    (step.expect === undefined || fits(result, step.expect, false)) &&
    Object.entries(step.exact ?? {}).every(([pointer, value]) => fits(at(result, pointer), value, true)) &&
    Object.entries(step.includes ?? {}).every(([pointer, value]) =>
      at(result, pointer).some((item) => fits(item, value)),
    ) &&
    (step.lacks ?? []).every((pointer) => (at(result, pointer) ?? null) === null)
  );
}

export async function runCase({ connect, TupledError }, url, { steps }) {
  const space = await connect(url);
  const saved = new Map([["space", space.name]]);
  try {
    for (const written of steps) {
      const step = substitute(written, saved);
      const { result, error } = await perform(space, step.op, step.args).then(
        (result) => ({ result }),
        (error) => ({ error }),
      );
      const passed = step.error
        ? error instanceof TupledError && error.code === step.error
        : !error && holds(step, result);
      if (!passed) throw new Error(`${show(step)} gave ${error ?? show(result)}`);
      for (const [name, pointer] of Object.entries(step.save ?? {})) saved.set(name, at(result, pointer));
    }
  } finally {
    await space.close();
  }
}
