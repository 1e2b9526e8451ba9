// Turns a caller's values into text once, so that a resend is the same request whatever the caller changes later.

import { toBase64 } from "./bytes.js";
import { durationText } from "./duration.js";
import { InvalidError } from "./errors.js";
import { stringify } from "./json.js";
import { checkSelectors } from "./template.js";

export interface Value {
  text: string;
  /** Whether JSON must put the text in quotes. */
  quoted: boolean;
  /** For a body, in place of the text. */
  bytes?: Uint8Array;
}

export interface Request {
  op: string;
  space: string;
  values: Map<string, Value>;
}

/** The options that can differ from one send of a request to the next. Neither needs escaping. */
export interface Varying {
  request_id?: string | undefined;
  wait?: string | undefined;
}

const JSON_VALUES = new Set(
  "data pattern patch steps to from as imported backoff meta needs ids result progress".split(" "),
);
const SELECTING = new Set(["pattern", "from", "to"]);
const DURATIONS = new Set(["ttl", "delay", "wait", "lease", "record_ttl", "time_limit"]);
const TIMES = new Set(["ready_at", "expires_at"]);
const TEMPLATE = ["type", "pattern"];

/** What RESP takes by position, after the space. */
const ARGUMENTS: Record<string, string[]> = {
  write: ["type", "data"],
  read: TEMPLATE,
  take: TEMPLATE,
  claim: TEMPLATE,
  ack: ["claim"],
  renew: ["claim"],
  release: ["claim"],
  fail: ["claim"],
  show: ["id"],
  outcome: ["id"],
  update: ["id", "patch"],
  delete: ["id"],
  list: TEMPLATE,
  count: TEMPLATE,
  purge: TEMPLATE,
  retry: TEMPLATE,
  follow: TEMPLATE,
  atomic: ["steps"],
  commit: ["txn"],
  abort: ["txn"],
  cancel: ["request_id"],
  explain: TEMPLATE,
  query: ["sparql"],
};

export function makeRequest(op: string, space: string, given: object): Request {
  const values = encodeAll(given, "");
  const missing = ARGUMENTS[op]?.find((name) => !values.has(name));
  if (missing) throw new InvalidError(`${op} needs its ${missing}, which is undefined`);
  return { op, space, values };
}

function encodeAll(given: object, prefix: string): Map<string, Value> {
  const values = new Map<string, Value>();
  const isRdf = "format" in given && given.format !== undefined;
  for (const name of Object.keys(given)) {
    const value = (given as Record<string, unknown>)[name];
    if (value !== undefined) values.set(name, encode(name, value, isRdf, prefix + name));
  }
  return values;
}

function encode(name: string, value: unknown, isRdf: boolean, place: string): Value {
  if (DURATIONS.has(name)) return { text: durationText(value, place), quoted: true };
  if (name === "steps" && Array.isArray(value)) return { text: encodeSteps(value), quoted: false };
  if (TIMES.has(name) && value instanceof Date) return { text: JSON.parse(stringify(value, place)), quoted: true };
  if (name === "body") {
    if (value instanceof Uint8Array) return { text: "", quoted: true, bytes: new Uint8Array(value) };
    throw new InvalidError(`${place} must be a Uint8Array; for text, use new TextEncoder().encode(text)`);
  }
  if (name === "needs" && Array.isArray(value)) return { text: stringify(value.map(needed), place), quoted: false };
  if (name === "imported") return { text: stringify(value, place, false, bodyAsText), quoted: false };
  // No entry's data is anything else, so a wait would never end.
  if (name === "pattern" && (typeof value !== "object" || value === null))
    throw new InvalidError(`${place} must be an object or an array; {} matches anything`);
  const isText = typeof value === "string" && (!JSON_VALUES.has(name) || (name === "data" && isRdf));
  if (isText && /\p{Surrogate}/u.test(value))
    throw new InvalidError(`${place} has a lone surrogate; use whole characters`);
  if (isText) return { text: value, quoted: true };
  if (value === null && name === "from")
    throw new InvalidError(`${place} cannot be null; give a pattern, or leave it out`);
  if (typeof value === "object" && !JSON_VALUES.has(name)) {
    throw new InvalidError(`${place} cannot be null or an object; give a plain value, or leave it out`);
  }
  return { text: stringify(value, place, SELECTING.has(name)), quoted: false };
}

/** An entry, a job or the result of a write stands for its id. */
export function needed(need: unknown): unknown {
  return typeof need === "object" && need !== null && "id" in need ? need.id : need;
}

function bodyAsText(value: object): unknown {
  return value instanceof Uint8Array ? toBase64(value) : value;
}

function encodeSteps(steps: unknown[]): string {
  const texts = Array.from(steps, (step, index) => {
    if (typeof step !== "object" || step === null) throw new InvalidError(`steps[${index}] must be an object`);
    checkSelectors("op" in step && step.op, step, `steps[${index}].`);
    return toObject(encodeAll(step, `steps[${index}].`));
  });
  return `[${texts.join(",")}]`;
}

/** The values as one JSON object, as HTTP and the steps of `atomic` take them. */
export function toObject(values: Map<string, Value>, varying?: Varying): string {
  let members = "";
  for (const [name, { text, quoted, bytes }] of values) {
    members += `,${JSON.stringify(name)}:${quoted ? JSON.stringify(bytes ? toBase64(bytes) : text) : text}`;
  }
  if (varying?.request_id) members += `,"request_id":"${varying.request_id}"`;
  if (varying?.wait) members += `,"wait":"${varying.wait}"`;
  return `{${members.slice(1)}}`;
}

export type Word = string | Uint8Array;

/** The request as a RESP command. */
export function toWords({ op, space, values }: Request, varying?: Varying): Word[] {
  const positional = ARGUMENTS[op] ?? [];
  const words: Word[] = op === "spaces" ? [op] : [op, space];
  for (const name of positional) words.push(values.get(name)?.text ?? "");
  for (const [name, { text, bytes }] of values) {
    if (!positional.includes(name)) words.push(name, bytes ?? text);
  }
  if (varying?.request_id) words.push("request_id", varying.request_id);
  if (varying?.wait) words.push("wait", varying.wait);
  return words;
}

const UNCHANGING = new Set(
  "read show outcome list count follow explain query waiters stats spaces transactions".split(" "),
);
const SLOW = new Set("list count purge retry explain query drop".split(" "));

export function changesSpace({ op, values }: Request): boolean {
  return !UNCHANGING.has(op) || values.has("reader");
}

/** Whether it may take seconds even with no wait. */
export function isSlow({ op, values }: Request): boolean {
  return SLOW.has(op) || values.has("where") || values.has("scope");
}
