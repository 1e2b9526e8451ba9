// Bodies are bytes to the caller, and base64 inside JSON.

/** A call takes only so many arguments. */
const PIECE = 8192;

export function toBase64(bytes: Uint8Array): string {
  let text = "";
  for (let at = 0; at < bytes.length; at += PIECE) text += String.fromCharCode(...bytes.subarray(at, at + PIECE));
  return btoa(text);
}

function fromBase64(base64: string): Uint8Array {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

/** Decodes the body of each entry in a reply. It never looks inside data, where `body` is the user's own field. */
export function restoreBodies(reply: unknown): void {
  if (typeof reply !== "object" || reply === null) return;
  const holder = reply as Record<string, unknown>;
  if (typeof holder.body === "string") holder.body = fromBase64(holder.body);
  if (Array.isArray(reply)) for (const part of reply) restoreBodies(part);
  else restoreBodies(holder.entries ?? holder.events ?? holder.entry);
}
