// JSON with no silent changes: the built-in functions round large integers, and drop or rewrite what is not JSON.

import type { Json } from "./entry.js";
import { InvalidError } from "./errors.js";

/** Far beyond the server's limit, and well within the stack's. */
const DEEPEST = 500;

/** JSON text that is written as it stands. */
export class Verbatim {
  constructor(readonly text: string) {}
}

/**
 * Writes a value as JSON, or refuses it and names the part at fault, starting from `root`.
 * An undefined member is left out, unless the value selects entries, when that would select more of them.
 * `replace` may put something else in the place of any object.
 */
export function stringify(value: unknown, root: string, selects = false, replace?: Replace): string {
  if (value instanceof Verbatim) return value.text;
  return isPlain(value, 0, selects, replace) ? JSON.stringify(value) : writeExactly(value, root, selects, replace);
}

type Replace = (value: object) => unknown;

/** Whether the built-in function, which is several times faster, writes just what `writeExactly` would. */
function isPlain(value: unknown, depth: number, selects: boolean, replace?: Replace): boolean {
  if (typeof value === "string" || typeof value === "boolean" || value === null) return true;
  if (typeof value === "number") return Math.abs(value) <= Number.MAX_SAFE_INTEGER && !Object.is(value, -0);
  if (typeof value !== "object" || depth === DEEPEST || "toJSON" in value || value instanceof Verbatim) return false;
  if (replace && replace(value) !== value) return false;
  if (Array.isArray(value)) {
    for (const item of value) if (!isPlain(item, depth + 1, selects, replace)) return false;
    return true;
  }
  if (Object.prototype.toString.call(value) !== "[object Object]") return false;
  for (const name in value) {
    const item = (value as Record<string, unknown>)[name];
    if (item === undefined ? selects : !isPlain(item, depth + 1, selects, replace)) return false;
  }
  return true;
}

function writeExactly(value: unknown, root: string, selects: boolean, replace?: Replace): string {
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
        if (!Number.isFinite(value)) refuse(`is ${value}, which JSON lacks; use null or a string`);
        if (mayBeRounded(value))
          refuse(`is ${value}, past 2^53, where a number loses digits; use a bigint or a string`);
        return spell(value);
      case "undefined":
        return refuse("is undefined, which JSON lacks; use null, or leave it out");
      case "object": {
        if (value === null) return "null";
        const replaced = replace ? replace(value) : value;
        return replaced === value ? writeObject(value) : write(replaced);
      }
      default:
        return refuse(`is a ${typeof value}, which JSON lacks`);
    }
  }

  function writeObject(value: object): string {
    // Unlike `map`, `Array.from` visits the holes of a sparse array.
    if (Array.isArray(value)) return `[${Array.from(value, (item, index) => member(index, item)).join(",")}]`;
    if (value instanceof Verbatim) return value.text;
    if (value instanceof Date && Number.isNaN(value.getTime())) refuse("is an invalid Date");
    if ("toJSON" in value && typeof value.toJSON === "function" && !ArrayBuffer.isView(value))
      return member("toJSON()", value.toJSON());
    const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
    if (kind !== "Object") refuse(`is a ${kind}, which JSON lacks; turn it into a string, an array or a plain object`);
    const members = Object.entries(value)
      .filter(([, item]) => selects || item !== undefined)
      .map(([name, item]) => `${JSON.stringify(name)}:${member(name, item)}`);
    return `{${members.join(",")}}`;
  }

  return write(value);
}

/** From here on JavaScript spells a number with an exponent, and nobody takes it for an id or a count. */
const FLOATS_FROM = 1e21;

/** Past 2^53, and with more digits than a `number` is sure to keep: 1e18 is not, and 2 ** 60 is. */
function mayBeRounded(value: number): boolean {
  const size = Math.abs(value);
  return size > Number.MAX_SAFE_INTEGER && size < FLOATS_FROM && Number(value.toPrecision(15)) !== value;
}

function spell(value: number): string {
  if (Object.is(value, -0)) return "-0.0";
  // The exponent marks a float, which comes back as a number.
  return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : String(value);
}

/** Reads JSON, with a `bigint` for each integer that a `number` cannot hold safely. */
export function parse(text: string): Json {
  const rounded: Json = JSON.parse(text);
  return hasUnsafeNumber(rounded) ? parseExactly(text) : rounded;
}

function hasUnsafeNumber(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (typeof value !== "object" || value === null) return false;
  if (Array.isArray(value)) return value.some(hasUnsafeNumber);
  for (const name in value) if (hasUnsafeNumber((value as Record<string, unknown>)[name])) return true;
  return false;
}

/** The text must be valid JSON. */
function parseExactly(text: string): Json {
  const token = /[\s,:]*([[\]{}"]|[^\s,\]}]+)/y;
  const next = (): string => token.exec(text)?.[1] ?? "";

  function string(): string {
    const start = token.lastIndex - 1;
    token.lastIndex = endOfString(text, start);
    return JSON.parse(text.slice(start, token.lastIndex));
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
  if (fraction === "" && exponent === "") return BigInt(whole);
  const digits = `${whole}${fraction}`.replace(/(?<=[1-9])0+$/, "");
  const zeros = Number(exponent) + whole.length - digits.length;
  const isFloat = Number.isFinite(near) && (Math.abs(near) >= FLOATS_FROM || digits.replace(/^[-0]+/, "").length <= 15);
  return isFloat || zeros < 0 || zeros > LARGEST_EXPONENT ? near : BigInt(digits) * 10n ** BigInt(zeros);
}

function endOfString(text: string, start: number): number {
  let end = start + 1;
  while (text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
  return end + 1;
}

/** The `data` of each entry in a reply that is an entry or an array of them, as the server spelled it. */
export function verbatimData(reply: string): Verbatim[] {
  const found: Verbatim[] = [];
  const inEntry = reply.startsWith("[") ? 2 : 1;
  let [depth, start, name] = [0, 0, ""];
  for (let at = 0; at < reply.length; at++) {
    const mark = reply[at];
    if (mark === '"') {
      const end = endOfString(reply, at);
      if (depth === inEntry) name = reply.slice(at, end);
      at = end - 1;
    } else if (mark === "{" || mark === "[") {
      if (depth++ === inEntry) start = at;
    } else if ((mark === "}" || mark === "]") && --depth === inEntry && name === '"data"') {
      found.push(new Verbatim(reply.slice(start, at + 1)));
    }
  }
  return found;
}
