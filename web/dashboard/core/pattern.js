import { Raw } from "./json.js";

const OPERATORS = new Map([
  ["<", "$lt"],
  ["<=", "$lte"],
  ["=<", "$lte"],
  [">", "$gt"],
  [">=", "$gte"],
  ["=>", "$gte"],
  ["!=", "$ne"],
  ["!==", "$ne"],
  ["<>", "$ne"],
  ["~", "$regex"],
  ["=~", "$regex"],
]);

/** @typedef {Map<string, Raw | Fields>} Fields */

/** Reads a pattern typed as JSON, or as tests such as `size.w>=640 name="a b"`. @param {string} typed */
export function readPattern(typed) {
  const text = typed.trim();
  if (/^[[{]/.test(text)) return Raw.read(text, "The pattern");
  /** @type {Fields} */
  const pattern = new Map();
  const test = /([^\s=<>!~]+)\s*(<[=>]|>=|!==?|={2,3}|=[<>~]|[=<>~])\s*("(?:[^"\\]|\\.)*"|\S+)\s*/y;
  while (test.lastIndex < text.length) {
    const [, field = "", sign = "", value = ""] = test.exec(text) ?? [];
    if (!field) throw new Error('Write the pattern as JSON, like {"w":640}, or as tests, like w>=640 name=cat.');
    // In `tag=<b>` the brackets are text.
    const isBracketed = sign === "=<" && value.endsWith(">");
    const operator = isBracketed ? undefined : OPERATORS.get(sign);
    const path = [...field.split("."), ...(operator ? [operator] : [])];
    if (operator !== "$regex" && /^[=<>]/.test(value)) {
      throw new Error(`Write one sign after ${field}, such as >=, and put text that starts with a sign in quotes.`);
    }
    put(pattern, path, readValue(isBracketed ? `<${value}` : value, operator === "$regex"), field);
  }
  return Raw.of(pattern);
}

/** @param {Fields} fields @param {string[]} path @param {Raw} value @param {string} field */
function put(fields, [name = "", ...rest], value, field) {
  const old = fields.get(name);
  if (old instanceof Raw || (old && rest.length === 0)) throw new Error(`The pattern tests ${field} twice.`);
  if (rest.length === 0) return void fields.set(name, value);
  const inner = old ?? new Map();
  fields.set(name, inner);
  put(inner, rest, value, field);
}

/** JSON if it parses, a number such as `.5`, and otherwise text. @param {string} text @param {boolean} isText */
function readValue(text, isText) {
  if (!isText && /^-?\.\d+$/.test(text)) return Raw.read(text.replace(".", "0."), "The value");
  try {
    return isText && !text.startsWith('"') ? Raw.of(text) : Raw.read(text, "The value");
  } catch {
    return Raw.of(text);
  }
}

/** Whether a template's type, such as `job,=mail`, covers an entry's. @param {string} template @param {string} type */
export function coversType(template, type) {
  return template.split(",").some((part) => {
    const name = part.trim();
    return name === "*" ? !isSystem(type) : name === `=${type}` || `${type}.`.startsWith(`${name}.`);
  });
}

/** @param {string} type */
export function isSystem(type) {
  return `${type}.`.startsWith("sys.");
}
