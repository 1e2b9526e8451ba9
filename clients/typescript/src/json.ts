// JSON with no silent changes: the built-in functions round large integers, and drop or rewrite what is not JSON.

import { InvalidError } from "./errors.js";

/** An integer that a `number` cannot hold safely is a `bigint`. */
export type Json = null | boolean | number | bigint | string | Json[] | { [name: string]: Json };

/** Far beyond the server's limit, and well within the stack's. */
const DEEPEST = 500;

/** Writes a value as JSON, or refuses it and names the part at fault, starting from `root`. */
export function stringify(value: unknown, root: string): string {
  const path: (string | number)[] = [];

  function refuse(fault: string): never {
    const steps = path.slice(0, 12).map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`));
    throw new InvalidError(`${root}${steps.join("")} ${fault}`);
  }

  function member(step: string | number, value: unknown): string {
    if (path.push(step) > DEEPEST) refuse("contains itself, or is nested too deeply");
    const text = write(value);
    path.pop();
    return text;
  }

  function write(value: unknown): string {
    switch (typeof value) {
      case "string":
        return JSON.stringify(value);
      case "boolean":
      case "bigint":
        return String(value);
      case "number":
        return Number.isFinite(value) ? spell(value) : refuse(`is ${value}, which JSON lacks; use null or a string`);
      case "undefined":
        return refuse("is undefined, which JSON lacks; use null, or leave it out");
      case "object":
        return value === null ? "null" : writeObject(value);
      default:
        return refuse(`is a ${typeof value}, which JSON lacks`);
    }
  }

  function writeObject(value: object): string {
    // Unlike `map`, `Array.from` visits the holes of a sparse array.
    if (Array.isArray(value)) return `[${Array.from(value, (item, index) => member(index, item)).join(",")}]`;
    const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
    if (kind !== "Object") refuse(`is a ${kind}, which JSON lacks; turn it into a string, an array or a plain object`);
    if ("toJSON" in value && typeof value.toJSON === "function") return member("toJSON()", value.toJSON());
    const members = Object.entries(value).map(([name, item]) => `${JSON.stringify(name)}:${member(name, item)}`);
    return `{${members.join(",")}}`;
  }

  return write(value);
}

function spell(value: number): string {
  if (Object.is(value, -0)) return "-0.0";
  if (Math.abs(value) <= Number.MAX_SAFE_INTEGER || Math.abs(value) >= 1e21) return String(value);
  // `String` would round 2 ** 60 to end in 000. The exponent marks a float, which comes back as a number.
  return value.toExponential(20).replace(/\.?0+e/, "e");
}

const MAY_OVERFLOW = /\d{16}|\d[eE]\+?\d{3}/;

/** Reads JSON, with a `bigint` for each integer that a `number` cannot hold safely. */
export function parse(text: string): Json {
  const rounded: Json = JSON.parse(text);
  return MAY_OVERFLOW.test(text) ? parseExactly(text) : rounded;
}

/** The text must be valid JSON. */
function parseExactly(text: string): Json {
  const token = /[\s,:]*([[\]{}"]|[^\s,\]}]+)/y;
  const next = (): string => token.exec(text)?.[1] ?? "";

  function string(): string {
    const start = token.lastIndex - 1;
    let end = start + 1;
    while (text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
    token.lastIndex = end + 1;
    return JSON.parse(text.slice(start, end + 1));
  }

  function value(first: string): Json {
    if (first === '"') return string();
    if (first === "[") {
      const items: Json[] = [];
      for (let word = next(); word !== "]"; word = next()) items.push(value(word));
      return items;
    }
    if (first === "{") {
      const members: [string, Json][] = [];
      while (next() !== "}") members.push([string(), value(next())]);
      return Object.fromEntries(members);
    }
    return /^[-\d]/.test(first) ? number(first) : JSON.parse(first);
  }

  return value(next());
}

/** Keeps a short text such as 1e999999999 from filling the memory. */
const LARGEST_EXPONENT = 5000;

function number(text: string): number | bigint {
  const near = Number(text);
  if (Math.abs(near) <= Number.MAX_SAFE_INTEGER) return near;
  const [, whole = "", fraction = "", exponent = ""] = /^(-?\d+)(?:\.(\d+))?(?:[eE](.+))?$/.exec(text) ?? [];
  if (exponent === "") {
    const isInteger = !/[1-9]/.test(fraction);
    return isInteger && (fraction === "" || !Number.isFinite(near) || BigInt(near) !== BigInt(whole))
      ? BigInt(whole)
      : near;
  }
  const zeros = Number(exponent) - fraction.length;
  if (Number.isFinite(near) || zeros < 0 || zeros > LARGEST_EXPONENT) return near;
  return BigInt(whole + fraction) * 10n ** BigInt(zeros);
}
