/** @import { Identity } from "./replies.js" */

let serverAhead = 0;

/** Ages are measured by the server's clock, because the viewer's may differ. @param {string} timestamp */
export function setServerTime(timestamp) {
  serverAhead = Date.parse(timestamp) - Date.now();
}

/** Milliseconds since a time; negative for one to come. @param {string} timestamp */
export function since(timestamp) {
  return Date.now() + serverAhead - Date.parse(timestamp);
}

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en-US");
}

/** For axes and badges. @param {number} value */
export function brief(value) {
  return value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: value < 10 ? 2 : 3 });
}

/** @param {number} count @param {string} one @param {string} many */
export function counted(count, one, many = `${one}s`) {
  return `${number(count)} ${count === 1 ? one : many}`;
}

/** @param {number} count */
export function entries(count) {
  return counted(count, "entry", "entries");
}

/** A traceback says what went wrong in its last line. @param {string} error */
export function gist(error) {
  return error.trimEnd().split("\n").at(-1)?.trim().slice(0, 200);
}

/** @param {number} size */
export function bytes(size) {
  const step = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${(size / 1024 ** step).toFixed(step === 0 ? 0 : 1)} ${["B", "KiB", "MiB", "GiB", "TiB"][step]}`;
}

/** The two largest units, as in `3m 20s`. @param {number} milliseconds */
export function span(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const counts = [seconds / 86_400, (seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const first = counts.findIndex((count) => count > 0);
  const parts = counts.flatMap((count, at) => (count > 0 && at <= first + 1 ? `${count}${"dhms"[at]}` : []));
  return parts.join(" ") || "0s";
}

/** @param {string} timestamp */
export function relative(timestamp) {
  const age = since(timestamp);
  if (timestamp.startsWith("9999")) return "never";
  if (Math.abs(age) < 1000) return "now";
  return age > 0 ? `${span(age)} ago` : `in ${span(-age)}`;
}

/** @param {Identity | undefined} identity */
export function who(identity) {
  return Object.entries(identity ?? {})
    .map(([part, value]) => `${part} ${[value].flat().join("+")}`)
    .join(", ");
}

/** An identity's values alone, for where room is short. @param {Identity | undefined} identity */
export function whoBriefly(identity) {
  return Object.values(identity ?? {})
    .flat()
    .join(" · ");
}
