// Small pieces that several views show.

/** @import { Attributes, Child } from "../core/dom.js" */
/** @import { Entry } from "../core/replies.js" */
import { h, svg } from "../core/dom.js";
import { relative } from "../core/format.js";
import { Raw, tokens } from "../core/json.js";
import { link } from "../core/route.js";

/** @param {string} path On a grid of 24 by 24. */
export function icon(path) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: path }));
}

/** @param {string} label @param {() => unknown} onclick @param {Attributes} attributes */
export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

/** A state or an event, in its colour. @param {string} word */
export function badge(word) {
  return h("span", { class: "badge", "data-tone": word }, word);
}

/** @param {string | undefined} timestamp */
export function time(timestamp) {
  return timestamp && h("time", { datetime: timestamp, title: timestamp }, relative(timestamp));
}

/** @param {string} space @param {Pick<Entry, "id">} entry */
export function entryLink(space, { id }) {
  return h("a", { class: "mono", href: link(space, "entry", { id }) }, id);
}

/** @param {Child} title @param {Child} aside @param {...Child} content */
export function card(title, aside, ...content) {
  const head = h("header", {}, h("h2", {}, title), aside && h("div", { class: "row" }, aside));
  return h("section", { class: "card" }, head, ...content);
}

/** @param {string} title @param {Child} advice @param {...Child} more */
export function empty(title, advice, ...more) {
  return h("div", { class: "empty" }, h("h3", {}, title), h("p", {}, advice), ...more);
}

/** @param {unknown} error */
export function errorText(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {unknown} error */
export function problem(error) {
  return h("p", { class: "problem", role: "alert" }, errorText(error));
}

export function loading(text = "Loading…") {
  return h("p", { class: "loading" }, text);
}

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {string} [kind] Classes: `number`, `wide` (takes the spare room), `term` (wraps), `minor` (left out on a
 *   narrow screen).
 */

/** @template Row @param {Column<Row>[]} columns @param {Row[]} rows @param {(row: Row) => string} [keyOf] */
export function table(columns, rows, keyOf = undefined) {
  const titles = columns.map(({ title, kind }) => h("th", { class: kind, scope: "col" }, title));
  const lines = rows.map((row) => {
    const cells = columns.map(({ cell, kind }) => h("td", { class: kind }, cell(row)));
    return h("tr", { "data-key": keyOf?.(row) }, cells);
  });
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, lines)));
}

const LONGEST_PREVIEW = 240;
const LONGEST_COLOURED = 100_000;

/** One line of JSON, cut short if it is long. @param {Raw | undefined} raw */
export function jsonLine(raw) {
  const { text } = raw ?? new Raw("{}");
  const cut = text.length > LONGEST_PREVIEW;
  return h("code", { class: "json" }, colour(text.slice(0, LONGEST_PREVIEW)), cut && "…");
}

/** @param {Raw} raw */
export function jsonBlock(raw) {
  return h("pre", { class: "json", tabindex: 0 }, raw.text.length > LONGEST_COLOURED ? raw.text : colour(raw.pretty()));
}

/** @param {string} text */
function colour(text) {
  const parts = [];
  let plainFrom = 0;
  for (const { text: token, start } of tokens(text)) {
    if ("[]{},:".includes(token)) continue;
    const end = start + token.length;
    const kind = token.startsWith('"') ? (text[end] === ":" ? "name" : "string") : "literal";
    parts.push(text.slice(plainFrom, start), h("span", { class: kind }, token));
    plainFrom = end;
  }
  return [...parts, text.slice(plainFrom)];
}

/** @param {string} message @param {{label: string, href: string}} [more] */
export function toast(message, more = undefined) {
  const note = h("div", { class: "toast" }, message, more && h("a", { href: more.href }, more.label));
  document.getElementById("toasts")?.append(note);
  setTimeout(() => note.remove(), 6000);
}

/** @param {string} text */
export async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    toast("Copied.");
  } catch {
    toast("The browser does not let this page copy. Select the text instead.");
  }
}
