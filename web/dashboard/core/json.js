// Users' JSON is kept as text, because JavaScript's own values would round its numbers and reorder its keys.

/** Valid JSON text. */
export class Raw {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }

  /** @param {unknown} value Plain values, among which a `Raw` stands for its text. Undefined members are left out. */
  static of(value) {
    return new Raw(encode(value));
  }

  /** Checks what a person has typed. @param {string} text @param {string} name */
  static read(text, name) {
    try {
      JSON.parse(text);
    } catch (error) {
      throw new Error(`${name} is not JSON: ${error instanceof Error ? error.message : error}`);
    }
    return new Raw([...tokens(text)].map((token) => token.text).join(""));
  }

  get isObject() {
    return this.text.startsWith("{");
  }

  /** The members of an object, in order. Anything else has none. @returns {Map<string, Raw>} */
  members() {
    const parts = this.isObject ? split(this.text) : [];
    return new Map(parts.flatMap((name, at) => (at % 2 ? [] : [[JSON.parse(name.text), parts[at + 1] ?? name]])));
  }

  /** A member, unless it is null. @param {string} name */
  given(name) {
    const member = this.members().get(name);
    return member?.text === "null" ? undefined : member;
  }

  /** The elements of an array. Anything else has none. */
  items() {
    return this.text.startsWith("[") ? split(this.text) : [];
  }

  /** The value of a string, or else the JSON text. @returns {string} */
  get plain() {
    return this.text.startsWith('"') ? JSON.parse(this.text) : this.text;
  }

  /** With line breaks and indentation where it would not fit on a line. @param {string} indent @returns {string} */
  pretty(indent = "") {
    if (this.text.length + indent.length <= 48 || !/^[[{]/.test(this.text) || indent.length > 40) {
      return [...tokens(this.text)].map(({ text }) => (text === "," || text === ":" ? `${text} ` : text)).join("");
    }
    const inner = `${indent}  `;
    const parts = split(this.text);
    const lines = this.isObject
      ? parts.flatMap((name, at) => (at % 2 ? [] : `${name.text}: ${parts[at + 1]?.pretty(inner)}`))
      : parts.map((item) => item.pretty(inner));
    return `${this.text[0]}\n${inner}${lines.join(`,\n${inner}`)}\n${indent}${this.text.at(-1)}`;
  }
}

/** @param {string} text JSON, perhaps cut short. @returns {Generator<{text: string, start: number}>} */
export function* tokens(text) {
  const next = /[[\]{},:"]|[^\s[\]{},:"]+/g;
  for (let found = next.exec(text); found; found = next.exec(text)) {
    if (found[0] === '"') {
      let end = found.index + 1;
      while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
      next.lastIndex = end + 1;
    }
    yield { text: text.slice(found.index, next.lastIndex), start: found.index };
  }
}

/** An array's elements, or an object's names and values by turns. @param {string} text */
function split(text) {
  const parts = [];
  let depth = 0;
  let from = 1;
  for (const token of tokens(text)) {
    if (token.text === "{" || token.text === "[") depth++;
    if (token.text === "}" || token.text === "]") depth--;
    if (depth === 0 || (depth === 1 && (token.text === "," || token.text === ":"))) {
      if (token.start > from) parts.push(new Raw(text.slice(from, token.start).trim()));
      from = token.start + 1;
    }
  }
  return parts;
}

/** @param {unknown} value @returns {string} */
function encode(value) {
  if (value instanceof Raw) return value.text;
  if (Array.isArray(value)) return `[${value.map(encode).join(",")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const members = (value instanceof Map ? [...value] : Object.entries(value)).filter(([, item]) => item !== undefined);
  return `{${members.map(([name, item]) => `${JSON.stringify(name)}:${encode(item)}`).join(",")}}`;
}

const USERS_OWN = new Set(["data", "pattern", "priority", "result", "progress", "meta", "backoff"]);

/** Reads a reply into plain values, except for the members that users wrote. @param {Raw} raw @returns {unknown} */
export function decode(raw) {
  if (raw.text.startsWith("[")) return raw.items().map(decode);
  if (!raw.isObject) return JSON.parse(raw.text);
  return Object.fromEntries(
    [...raw.members()].map(([name, item]) => [name, USERS_OWN.has(name) ? item : decode(item)]),
  );
}

/** The JSON Merge Patch from one value to another. @param {Raw | undefined} before @param {Raw} after @returns {Raw} */
export function mergePatch(before, after) {
  if (after.text === "null")
    throw new Error("An edit in place cannot set a field to null. Resubmit the entry instead.");
  if (!after.isObject) return after;
  const old = before?.members() ?? new Map();
  /** @type {Map<string, Raw | null>} */
  const patch = new Map([...old.keys()].map((name) => [name, null]));
  for (const [name, value] of after.members()) {
    if (old.get(name)?.text === value.text) patch.delete(name);
    else patch.set(name, mergePatch(old.get(name), value));
  }
  return Raw.of(patch);
}
