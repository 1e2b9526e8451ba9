// How jobs and their figures look on every view that shows them.

/** @import { Outline } from "../core/bulk.js" */
/** @import { Attributes } from "../core/dom.js" */
/** @import { Entry, Tally } from "../core/replies.js" */
import { h, svg } from "../core/dom.js";
import { number, span } from "../core/format.js";

/** In the order that a job passes through them. */
export const STAGES = ["blocked", "delayed", "ready", "claimed", "done", "dead"];

/** As `span`, but finer below a minute. @param {number} milliseconds */
export function duration(milliseconds) {
  if (milliseconds < 1000) return `${Math.round(Math.max(0, milliseconds))}ms`;
  return milliseconds < 60_000 ? `${Number((milliseconds / 1000).toFixed(1))}s` : span(milliseconds);
}

/** @param {string | undefined} error */
export function lastLine(error = "") {
  return error.trimEnd().split("\n").at(-1)?.trim() ?? "";
}

/** A few words that tell a job from others of its type. @param {Pick<Outline, "key" | "data">} job */
export function caption({ key, data }) {
  const values = Object.entries(data ?? {}).flatMap(([name, value]) => {
    if (Number.isSafeInteger(value)) return Array.isArray(data) ? value : `${name} ${value}`;
    return typeof value === "string" ? value : [];
  });
  return (key ?? values.slice(0, 3).join(" · ")).slice(0, 120);
}

/** @param {number} value @param {number} most @param {string} label @param {string} tone */
export function meter(value, most, label, tone = "claimed") {
  return h("progress", { value, max: most, "aria-label": label, "data-tone": tone });
}

/** A bar for a fraction, `{"percent"}` or `{"done","total"}`. Any other progress has none. @param {unknown} progress */
export function progressBar(progress) {
  const { done, current, total, percent } = Object(progress);
  const pairs = [
    [progress, 1],
    [percent, 100],
    [done ?? current, total],
  ];
  const [value, most] =
    pairs.find(([part, whole]) => [part, whole].every(Number.isFinite) && whole > 0 && part <= whole) ?? [];
  return most !== undefined && meter(value, most, "Progress");
}

/** @param {Pick<Entry, "state">[]} jobs @returns {Tally} */
export function tallyOf(jobs) {
  /** @type {Tally} */
  const tally = {};
  for (const { state } of jobs) tally[state] = (tally[state] ?? 0) + 1;
  return tally;
}

/** The states that it has, the furthest on first. @param {Tally} tally @returns {[string, number][]} */
export function partsOf(tally) {
  const states = new Set(["done", "dead", "claimed", "ready", "delayed", "blocked", ...Object.keys(tally)]);
  return [...states].flatMap((state) => (tally[state] ? [[state, tally[state]]] : []));
}

/** One bar, shared out by state. One job in thousands still shows. @param {Tally} tally @param {Attributes} place */
export function stateBar(tally, place = {}) {
  const total = partsOf(tally).reduce((sum, [, count]) => sum + count, 0);
  let x = 0;
  const pieces = partsOf(tally).map(([state, count]) => {
    const width = Math.max(2, (100 * count) / total);
    x += width;
    return svg("rect", { x: x - width, width, height: 1, "data-tone": state });
  });
  const frame = { class: "state-bar", viewBox: `0 0 ${x} 1`, preserveAspectRatio: "none", "aria-hidden": "true" };
  return svg("svg", { ...frame, ...place }, pieces);
}

/** @param {Tally} tally */
export function stateCounts(tally) {
  const parts = partsOf(tally).map(([state, count]) =>
    h("span", { "data-tone": state }, h("b", {}, number(count)), ` ${state}`),
  );
  return h("div", { class: "legend" }, parts);
}
