// Sends a file to the server's importer, and reads its news as it comes.

import { storedToken } from "./api.js";

/** The server limits the size of a request, and tables and JSON shrink several times over. */
const PACK_FROM = 4 << 20;
const GZIP = 0x1f8b;

/**
 * @typedef {{phase: string, done: number, total: number}} Progress
 * @typedef {{count: number, kept?: number, consumed?: number, expired?: number}} Imported
 * @typedef {Partial<Progress & Imported> & {note?: string, error?: {message: string}}} News
 */

/** @param {Blob} file @param {(progress: Progress) => void} report @param {AbortSignal} signal */
async function packed(file, report, signal) {
  if (file.size < PACK_FROM || new DataView(await file.slice(0, 2).arrayBuffer()).getUint16(0) === GZIP) return file;
  let done = 0;
  const counting = new TransformStream({
    transform(piece, onward) {
      done += piece.length;
      report({ phase: "packing", done, total: file.size });
      onward.enqueue(piece);
    },
  });
  return new Response(
    file.stream().pipeThrough(counting, { signal }).pipeThrough(new CompressionStream("gzip")),
  ).blob();
}

/**
 * `fetch` cannot tell how much it has sent, so this uses the older kind of request.
 * @param {string} space @param {File} file @param {URLSearchParams} options
 * @param {{progress: (progress: Progress) => void, note: (note: string) => void}} tell @param {AbortSignal} signal
 * @returns {Promise<Imported>}
 */
export async function upload(space, file, options, tell, signal) {
  const content = await packed(file, tell.progress, signal);
  signal.throwIfAborted();
  const [sending, token] = [new XMLHttpRequest(), storedToken()];
  sending.open(
    "POST",
    `v1/spaces/${encodeURIComponent(space)}/import?${new URLSearchParams([["name", file.name], ...options])}`,
  );
  sending.setRequestHeader("content-type", "application/octet-stream");
  if (token) sending.setRequestHeader("authorization", `Bearer ${token}`);
  /** @type {News} */
  let last = {};
  let seen = 0;
  /** @param {number} end */
  const readUpTo = (end) => {
    if (!sending.getResponseHeader("content-type")?.includes("json")) return;
    for (const line of sending.responseText.slice(seen, end).split("\n").filter(Boolean)) {
      const { phase, done = 0, total = 0, note, ...ending } = /** @type {News} */ (JSON.parse(line));
      if (phase) tell.progress({ phase, done, total });
      else if (note) tell.note(note);
      else last = ending;
    }
    seen = end;
  };
  sending.upload.onprogress = ({ loaded, total }) => tell.progress({ phase: "sending", done: loaded, total });
  sending.onprogress = () => readUpTo(sending.responseText.lastIndexOf("\n") + 1);
  sending.onload = () => readUpTo(sending.responseText.length);
  signal.addEventListener("abort", () => sending.abort());
  await new Promise((resolve) => {
    sending.onloadend = resolve;
    sending.send(content);
  });
  if (last.count !== undefined) return { ...last, count: last.count };
  signal.throwIfAborted();
  if (last.error) throw new Error(last.error.message);
  const cause = sending.status > 200 ? `The reply was HTTP ${sending.status}` : "The connection broke";
  throw new Error(`${cause}. The server may be away, or the file too large to send; tupled import has no such limit.`);
}
