// Talks to the server that served the page.

/** @import { Replies } from "./replies.js" */
import { decode, Raw } from "./json.js";

// Servers under different path prefixes of one proxy share an origin, and so its storage.
const TOKEN = `tupled.token${new URL(".", location.href).pathname.slice(0, -1)}`;
const READ_TIMEOUT = 60_000;

class ApiError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error @param {string} code */
export function hasCode(error, code) {
  return error instanceof ApiError && error.code === code;
}

/** Announces `reachable`, `unreachable` and `refused` (the token is missing or no longer good). */
export const connection = new EventTarget();

export function storedToken() {
  return sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);
}

/** @param {string | null} token @param {boolean} beyondThisTab */
export function storeToken(token, beyondThisTab = false) {
  sessionStorage.removeItem(TOKEN);
  localStorage.removeItem(TOKEN);
  if (token !== null) (beyondThisTab ? localStorage : sessionStorage).setItem(TOKEN, token);
}

/**
 * GETs a path under /v1/, or POSTs the body to it. Gives null for no match.
 * @param {string} path @param {{body?: unknown, signal?: AbortSignal, token?: string | null, isChange?: boolean}} options
 */
export async function request(path, { body, signal, token = storedToken(), isChange = false } = {}) {
  const headers = new Headers({ "content-type": "application/json" });
  if (token) headers.set("authorization", `Bearer ${token}`);
  const sending = body === undefined ? {} : { method: "POST", body: Raw.of(body).text };
  const limited = isChange ? signal : AbortSignal.any([AbortSignal.timeout(READ_TIMEOUT), ...(signal ? [signal] : [])]);
  let response;
  let text;
  try {
    response = await fetch(`v1/${path}`, { ...sending, headers, signal: limited, cache: "no-store" });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    connection.dispatchEvent(new Event("unreachable"));
    const doubt = isChange ? " The change may have been made, so look before you repeat it." : "";
    throw new ApiError("UNREACHABLE", `The server did not answer.${doubt}`);
  }
  signal?.throwIfAborted();
  connection.dispatchEvent(new Event("reachable"));
  if (response.ok) return response.status === 204 ? null : decode(new Raw(text.trim()));
  if (response.status === 401) connection.dispatchEvent(new Event("refused"));
  throw readRefusal(response.status, text);
}

/** @param {number} status @param {string} text */
function readRefusal(status, text) {
  try {
    const { code, message } = JSON.parse(text).error;
    return new ApiError(code, message);
  } catch {
    return new ApiError("HTTP", `The reply was HTTP ${status}, and did not come from tupled.`);
  }
}

const CHANGING = new Set(["write", "take", "update", "delete", "atomic", "purge", "retry", "drop"]);

/**
 * Runs an operation. A change carries an id, because a browser may resend a request by itself.
 * @template {keyof Replies} Op
 * @param {string} space @param {Op} op @param {object} values @param {AbortSignal} [signal]
 * @returns {Promise<Replies[Op]>}
 */
export async function run(space, op, values = {}, signal = undefined) {
  const isChange = CHANGING.has(op);
  const id = isChange ? crypto.getRandomValues(new Uint32Array(4)).join("-") : undefined;
  const path = `spaces/${encodeURIComponent(space)}/${op}`;
  return /** @type {Replies[Op]} */ (await request(path, { body: { ...values, request_id: id }, signal, isChange }));
}
