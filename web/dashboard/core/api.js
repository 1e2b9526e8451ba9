// Talks to the server that served the page.

/** @import { Replies } from "./replies.js" */
import { decode, Raw } from "./json.js";
import { liveness } from "./liveness.js";

// Servers under different path prefixes of one proxy share an origin, and so its storage.
const TOKEN = `tupled.token${new URL(".", location.href).pathname.slice(0, -1)}`;
const READ_TIMEOUT = 60_000;
/** Of a browser's six connections to a server, the rest are kept for the pulse and for changes. */
const MOST_READS = 4;
/** What a proxy answers for a server that it cannot reach. */
const GATEWAY_FAULTS = [502, 503, 504];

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

/** Announces `refused` when the token is missing or not good. */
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

let reading = new AbortController();
let readsUnderWay = 0;
/** @type {(() => void)[]} */
const queuedReads = [];

/** Ends every read that is under way, so that none is left waiting on a dead connection. */
export function abandonReads() {
  reading.abort();
  reading = new AbortController();
}

/** @template Result @param {() => Promise<Result>} read */
async function inTurn(read) {
  if (readsUnderWay < MOST_READS) readsUnderWay++;
  else await new Promise((resolve) => queuedReads.push(() => resolve(undefined)));
  try {
    return await read();
  } finally {
    const next = queuedReads.shift();
    if (next) next();
    else readsUnderWay--;
  }
}

/**
 * GETs a path under /v1/, or POSTs the body to it. Gives null for no match.
 * @param {string} path
 * @param {{body?: unknown, signal?: AbortSignal, token?: string | null, isChange?: boolean, isUrgent?: boolean,
 *   read?: (text: string) => unknown}} options `read` takes the place of `decode`.
 */
export async function request(
  path,
  { body, signal, token = storedToken(), isChange = false, isUrgent = false, read } = {},
) {
  const headers = new Headers({ "content-type": "application/json" });
  if (token) headers.set("authorization", `Bearer ${token}`);
  const sending = body === undefined ? {} : { method: "POST", body: Raw.of(body).text };
  const ends = [signal ?? [], isChange ? [] : [reading.signal, AbortSignal.timeout(READ_TIMEOUT)]].flat();
  const send = async () => {
    const response = await fetch(`v1/${path}`, {
      ...sending,
      headers,
      signal: AbortSignal.any(ends),
      cache: "no-store",
    });
    return { status: response.status, ok: response.ok, text: await response.text() };
  };
  const reply = await (isChange || isUrgent ? send() : inTurn(send)).catch(() => undefined);
  signal?.throwIfAborted();
  if (reply?.ok) return reply.status === 204 ? null : read ? read(reply.text) : decode(new Raw(reply.text.trim()));
  if (reply?.status === 401) connection.dispatchEvent(new Event("refused"));
  const refusal = reply && readRefusal(reply.status, reply.text);
  if (refusal) throw refusal;
  if (liveness.isLive) liveness.lose();
  const doubt = isChange ? " The change may have been made, so look before you repeat it." : "";
  throw new ApiError("UNREACHABLE", `The server did not answer.${doubt}`);
}

/** @param {number} status @param {string} text */
function readRefusal(status, text) {
  try {
    const { code, message } = JSON.parse(text).error;
    return new ApiError(code, message);
  } catch {
    if (GATEWAY_FAULTS.includes(status)) return undefined;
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
