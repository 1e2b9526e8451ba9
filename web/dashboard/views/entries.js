/** @import { Entry } from "../core/replies.js" */
/** @import { Params } from "../core/route.js" */
/** @import { Column } from "../parts/widgets.js" */
/** @import { Context, View } from "./registry.js" */
import { run } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { counted, gist, number } from "../core/format.js";
import { ENDINGS, statesToShow } from "../core/replies.js";
import { go, link } from "../core/route.js";
import { askToPurge, askToRetry } from "../parts/bulk-actions.js";
import { deleteButton, peekButton, retryButton } from "../parts/entry-actions.js";
import { field, input } from "../parts/forms.js";
import { readScope, scopeField, unreachableNote } from "../parts/scope.js";
import { asTyped, keepSearching, readTemplate, searchBar } from "../parts/search-bar.js";
import { badge, button, empty, entryLink, jsonLine, loading, table, time } from "../parts/widgets.js";

const PAGE = 50;

/** Cursors only lead forward, so this remembers the link from which each later page was reached. */
const previousPages = new Map();

/** @type {View} */
export const entries = {
  name: "entries",
  title: "Entries",
  about: "Search by type and pattern. Looking takes nothing.",
  group: "Space",
  key: "e",
  icon: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zm9 16-4-4",
  count: (stats) => stats.entries,
  render(context) {
    const { space, params, signal } = context;
    const key = input(params.get("key"), { name: "key", placeholder: "any" });
    const where = scopeField(context, "Where", params.get("scope"), { all: true });
    const search = searchBar(
      params,
      "Search",
      (typed) => go(changedLink(context, { ...typed, key: key.value, scope: where.control.value, after: null })),
      field("Key", key),
      where.element,
    );
    const tabs = h("header", {}, stateTabs(context, undefined));
    const results = h("div", {}, loading("Searching… In a large space, a pattern can take some seconds."));

    keepSearching(context, search, results, 2000, async () => {
      const paging = { state: params.get("state"), limit: PAGE, after: params.get("after") };
      const page = await run(space, "list", { ...template(params), ...paging }, signal);
      const rows = page.entries.length > 0 ? entryTable(context, page.entries) : nothingFound(context);
      show(results, unreachableNote(page.unreachable) ?? h("div"), rows, pager(context, page.next));
    });
    // The list reports any fault in the search, so the count's own report is not shown.
    context.keepFresh(h("div"), 2000, async () => {
      const { groups = [] } = await run(space, "count", { ...template(params), state: "all", by: "state" }, signal);
      const live = groups.filter(({ value }) => !ENDINGS.includes(String(value)));
      const counts = new Map([
        ["", live.reduce((sum, { count }) => sum + count, 0)],
        ...groups.map((group) => /** @type {const} */ ([String(group.value), group.count])),
      ]);
      show(tabs, stateTabs(context, counts), bulkActions(context, counts, search));
    });
    return [search, h("section", { class: "card" }, tabs, results)];
  },
};

/** @param {URLSearchParams} params */
function template(params) {
  return {
    ...readTemplate(params),
    key: params.get("key") || undefined,
    scope: readScope(params.get("scope")),
  };
}

/** @param {Context} context @param {Params} changes */
function changedLink({ space, params }, changes) {
  return link(space, "entries", { ...Object.fromEntries(params), ...changes });
}

/** @param {Context} context @param {Map<string, number> | undefined} counts */
function stateTabs(context, counts) {
  const current = context.params.get("state") ?? "";
  /** @param {string} state */
  const has = (state) => counts?.has(state) || state === current;
  const states = ["", ...statesToShow(has), ...ENDINGS.filter(has)];
  const tabs = states.map((state) => {
    const target = { href: changedLink(context, { state, after: null }), "aria-current": state === current && "true" };
    return h(
      "a",
      target,
      state || (ENDINGS.some(has) ? "live" : "all"),
      " ",
      h("small", {}, counts ? number(counts.get(state) ?? 0) : "…"),
    );
  });
  return h("div", { class: "tabs" }, tabs);
}

/** @param {Context} context @param {Map<string, number>} counts @param {HTMLFormElement} search */
function bulkActions(context, counts, search) {
  // The server refuses a selector that is null, and one that is undefined is not sent.
  const state = context.params.get("state") || undefined;
  const matching = counts.get(state ?? "") ?? 0;
  const dead = !state || state === "dead" ? (counts.get("dead") ?? 0) : 0;
  /** @param {typeof askToPurge} ask */
  const onMatches = (ask) =>
    asTyped(search, (typed) => {
      const { scope, ...selection } = template(typed);
      if (scope) search.requestSubmit();
      else ask(context, { ...selection, state });
    });
  return (
    context.may("take") &&
    // What was counted can be told from what came later only in this space's own history.
    !readScope(context.params.get("scope")) &&
    h(
      "div",
      { class: "row" },
      dead > 0 && button("Retry all dead…", onMatches(askToRetry)),
      matching > 0 && button("Purge…", onMatches(askToPurge), { class: "danger" }),
    )
  );
}

/** @param {Context} context @param {Entry[]} rows */
function entryTable(context, rows) {
  // An id means something only in its own space, and a list across links does not say which that is.
  const isHere = !readScope(context.params.get("scope"));
  /** @param {Entry} entry */
  const data = (entry) => entry.graph ?? (isHere ? jsonLine(entry.data) : peekButton(entry.id, entry));
  /** @type {Column<Entry>[]} */
  const columns = [
    {
      title: "Id",
      cell: (entry) => (isHere ? entryLink(context.space, entry) : h("span", { class: "mono" }, entry.id)),
    },
    { title: "Type", kind: "name", cell: ({ type }) => type },
    { title: "State", cell: ({ state }) => badge(state) },
    { title: "Data", kind: "wide", cell: (entry) => [data(entry), notes(entry)] },
    { title: "Written", kind: "number minor", cell: (entry) => time(entry.written_at) },
    {
      title: "",
      kind: "actions minor",
      cell: (entry) => isHere && [retryButton(context, entry), deleteButton(context, entry)],
    },
  ];
  return table(columns, rows, isHere ? ({ id }) => id : undefined);
}

/** @param {Entry} entry */
function notes({ key, lane, priority, attempts, error, progress, result }) {
  const parts = [
    key !== undefined && `key ${key}`,
    lane !== undefined && `lane ${lane}`,
    priority && `priority ${priority.text}`,
    attempts && counted(attempts, "attempt"),
    result ? `result ${result.text.slice(0, 200)}` : progress && `progress ${progress.text.slice(0, 200)}`,
    error && gist(error),
  ].filter(Boolean);
  return parts.length > 0 && h("small", {}, parts.join(" · "));
}

/** @param {Context} context */
function nothingFound({ space, params, may }) {
  const [type, pattern, state] = ["type", "pattern", "state"].map((name) => params.get(name));
  if (params.has("after")) return empty("No more entries", "Nothing that matches is left beyond the last page.");
  if (params.size === 0)
    return empty("This space is empty", may("write") && "Press “Write entry” to put something in it.");
  const why =
    (type || pattern) &&
    !params.has("scope") &&
    h("a", { href: link(space, "explain", { type, pattern }) }, "See what comes nearest");
  return empty(state ? `No ${state} entries match` : "Nothing matches", why || "They will appear here as they come.");
}

/** @param {Context} context @param {string | null | undefined} next */
function pager(context, next) {
  const here = changedLink(context, {});
  const forward = changedLink(context, { after: next });
  const isLater = context.params.has("after");
  const back = previousPages.get(here);
  return (
    (isLater || next) &&
    h(
      "footer",
      { class: "row" },
      h("span", {}, `Oldest first, ${PAGE} a page`),
      button("First", () => go(changedLink(context, { after: null })), { disabled: !isLater }),
      button("Previous", () => go(back), { disabled: !back, "aria-keyshortcuts": "[", "data-repeats": true }),
      button(
        "Next",
        () => {
          previousPages.set(forward, here);
          go(forward);
        },
        { disabled: !next, "aria-keyshortcuts": "]", "data-repeats": true },
      ),
    )
  );
}
