// What a token may do, as the server will judge it. Menus and buttons ask here, so that they offer nothing else.

/** @import { Caller } from "./replies.js" */
import { coversType, isSystem } from "./pattern.js";

/**
 * @callback May Whether the token has a permission in a space.
 * @param {string} right `read`, `write`, `take`, `remote` or `admin`.
 * @param {string} [type] The type to use it on. Without one, `admin` asks about the whole space.
 * @returns {boolean}
 */

/** @param {Caller} caller @param {string} space */
export function coversSpace({ spaces = [] }, space) {
  /** @param {string} glob */
  const source = (glob) => glob.replace(/\*+|[^\w-]/g, (sign) => (sign[0] === "*" ? ".*" : sign === "?" ? "." : "\\0"));
  return spaces.length === 0 || spaces.some((glob) => new RegExp(`^${source(glob)}$`).test(space));
}

/** @param {Caller} caller @param {string} space @returns {May} */
export function permissions(caller, space) {
  const { rights = [], types = [], graphs = [] } = caller;
  const isAdmin = rights.includes("admin");
  const isUnbound = types.length + graphs.length === 0;
  return (right, type) => {
    if (!coversSpace(caller, space) || !(isAdmin || rights.includes(right))) return false;
    if (type === undefined) return right !== "admin" || isUnbound;
    return (types.length === 0 || coversType(types.join(","), type)) && (isAdmin || !isSystem(type));
  };
}

/** The space to show first. @param {Caller} caller @param {{name: string, entries: number}[]} known */
export function homeSpace(caller, known) {
  const used = known.filter(({ entries }) => entries > 0);
  const named = (caller.spaces ?? []).map((glob) => glob.replaceAll("*", "").replaceAll("?", "1"));
  const names = [...used.filter(({ name }) => name === "main"), ...used, ...known].map(({ name }) => name);
  return [...names, "main", ...named].find((name) => name && coversSpace(caller, name)) ?? "main";
}
