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

/** Phones and word processors turn straight quotes into curly ones. */
const QUOTED = String.raw`"(?:[^"\\]|\\.)*"|'[^']*'|[“„][^“”]*[“”]|[‘‚][^‘’]*[‘’]`;
const IS_QUOTED = new RegExp(`^(?:${QUOTED})$`);
const SIGN = "<[=>]|>=|!==?|={2,3}|=[<>~]|[=<>~]";
const TEST = String.raw`(${QUOTED}|[^\s=<>!~]+)\s*(${SIGN})\s*(${QUOTED}|\S+)(?:\s+|$)`;

/** @typedef {Map<string, Raw | Fields>} Fields */

/** Reads a pattern typed as JSON, or as tests such as `size.w>=640 name="a b"`. @param {string} typed */
export function readPattern(typed) {
  const text = typed.trim();
  if (/^[[{]/.test(text)) return Raw.read(text, "The pattern");
  /** @type {Fields} */
  const pattern = new Map();
  const test = new RegExp(TEST, "y");
  while (test.lastIndex < text.length) {
    const [, field = "", sign = "", value = ""] = test.exec(text) ?? [];
    if (!field) throw new Error('Write the pattern as JSON, like {"w":640}, or as tests, like w>=640 name=cat.');
    // In `tag=<b>` the brackets are text.
    const isBracketed = sign === "=<" && value.endsWith(">");
    const operator = isBracketed ? undefined : OPERATORS.get(sign);
    const path = [...readName(field), ...(operator ? [operator] : [])];
    put(pattern, path, isBracketed ? Raw.of(`<${value}`) : readValue(field, value, operator), field);
  }
  return Raw.of(pattern);
}

/** A name in quotes may hold dots and spaces. @param {string} field */
function readName(field) {
  if (IS_QUOTED.test(field)) return [unquote(field)];
  if (/["'“„‘‚]/.test(field)) throw new Error('Put quotes around a whole name or a whole value, like name="a b".');
  return field.split(".");
}

/** @param {string} quoted @returns {string} */
function unquote(quoted) {
  return (quoted.startsWith('"') && asJson(quoted)?.plain) || quoted.slice(1, -1);
}

/** @param {string} text */
function asJson(text) {
  try {
    return Raw.read(text, "");
  } catch {
    return undefined;
  }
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

/**
 * JSON if it parses, a number such as `.5`, and otherwise text, unless it looks meant as something else.
 * @param {string} field @param {string} text @param {string | undefined} operator
 */
function readValue(field, text, operator) {
  if (IS_QUOTED.test(text)) return Raw.of(unquote(text));
  if (/^["'“„‘‚]/.test(text)) throw new Error(`Close the quotes after ${field}, and put a space before the next test.`);
  if (operator === "$regex") return Raw.of(text);
  const value = asJson(text.replace(/^(-?)\.(?=\d)/, "$10.").replace(/^(-?\d+)\.$/, "$1"));
  if (value) return value;
  const isOrdered = operator !== undefined && operator !== "$ne";
  /** @type {[boolean, string][]} */
  const doubts = [
    [/^[=<>]/.test(text), `Write one sign after ${field}, such as >=`],
    [/^[[{]/.test(text), `Write the value of ${field} as JSON with no spaces, like ["a","b"]`],
    [/[,;]$|^[^?]*[,;&][\w.]+[=<>]/.test(text), "Put only spaces between tests"],
    [/^(true|false|null|none|nil)$/i.test(text), `Write true, false or null for ${field}`],
    [/^\+[\d.]+$/.test(text), `Write the number for ${field} without the +`],
    // Dates and times are compared as text.
    [
      isOrdered && /^[-+.]?\d/.test(text) && !/^\d+[-:]\d/.test(text),
      `Compare ${field} with a number, like 1000 or 0.5`,
    ],
  ];
  const [, mend] = doubts.find(([applies]) => applies) ?? [];
  if (mend) throw new Error(`${mend}. If ${text} is meant as text, put it in quotes.`);
  return Raw.of(text);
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
