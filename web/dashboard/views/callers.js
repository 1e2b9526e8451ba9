/** @import { Entry, Waiter } from "../core/replies.js" */
/** @import { Column } from "../parts/widgets.js" */
/** @import { Context, View } from "./registry.js" */
import { run } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { number, since, span, who, whoBriefly } from "../core/format.js";
import { Raw } from "../core/json.js";
import { link } from "../core/route.js";
import { wantLine } from "../parts/diagnosis.js";
import { deleteButton } from "../parts/entry-actions.js";
import { card, empty, entryLink, jsonLine, loading, table, time } from "../parts/widgets.js";

const MOST_ROWS = 100;

/** @typedef {Waiter & {alike: number, kind: string}} Group */

/** @type {View} */
export const callers = {
  name: "callers",
  title: "Callers",
  about: "Who waits for what, and who holds what.",
  group: "Space",
  key: "c",
  icon: "M9 5a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM3 19c0-3 3-5 6-5s6 2 6 5M16 5a3 3 0 0 1 0 6m2 3c2 1 3 3 3 5",
  count: ({ waiters, states }) => waiters + (states.claimed ?? 0),
  render(context) {
    const { space, signal } = context;
    const holding = h("div", {}, loading());
    const waiting = h("div", {}, loading());
    context.keepFresh(holding, 1000, async () => {
      const { entries, next } = await run(space, "list", { type: "*", state: "claimed", limit: MOST_ROWS }, signal);
      const all = h("a", { href: link(space, "entries", { state: "claimed" }) }, "See all claimed entries");
      show(holding, holders(context, entries), next && h("footer", {}, all));
    });
    context.keepFresh(waiting, 1000, async () => {
      const groups = groupAlike((await run(space, "waiters", {}, signal)).waiters);
      const more = groups.length > MOST_ROWS && h("footer", {}, `These are the ${MOST_ROWS} longest waits.`);
      show(waiting, waiters(context, groups.slice(0, MOST_ROWS)), more);
    });
    return [card("Waiting", null, waiting), card("Holding", null, holding)];
  },
};

/** @param {Entry["holder"]} identity */
function caller(identity) {
  if (who(identity)) return h("span", { title: who(identity) }, whoBriefly(identity));
  return h("span", { class: "muted", title: "A caller names itself with the option as" }, "unnamed");
}

/** @param {Context} context @param {Entry[]} entries */
function holders(context, entries) {
  if (entries.length === 0) return empty("Nothing is claimed", "Running jobs and held locks appear here.");
  /** @type {Column<Entry>[]} */
  const columns = [
    { title: "Entry", cell: (entry) => entryLink(context.space, entry) },
    { title: "Holder", kind: "name", cell: ({ holder }) => caller(holder) },
    { title: "Holds", kind: "wide", cell: ({ type, data }) => [h("b", {}, type), " ", jsonLine(data)] },
    { title: "Attempt", kind: "number minor", cell: ({ attempts }) => attempts },
    { title: "Lease ends", kind: "number minor", cell: (entry) => time(entry.lease_until) },
    { title: "", kind: "actions", cell: (entry) => deleteButton(context, entry) },
  ];
  return table(columns, entries, ({ id }) => id);
}

/** The longest wait stands for each group. @param {Waiter[]} all */
function groupAlike(all) {
  /** @type {Map<string, Group>} */
  const groups = new Map();
  for (const waiter of all) {
    const kind = Raw.of({ ...waiter, since: undefined, until: undefined }).text;
    const group = groups.get(kind) ?? { ...waiter, kind, alike: 0 };
    groups.set(kind, { ...group, alike: group.alike + 1 });
  }
  return [...groups.values()];
}

/** @param {Context} context @param {Group[]} groups */
function waiters({ space }, groups) {
  if (groups.length === 0)
    return empty("Nobody is waiting", "A read, take or claim that has no match yet appears here.");
  /** @param {Group} group */
  const why = ({ steps, op, type, pattern, id, key, from, graph, as, reader, min }) => {
    const question = steps
      ? { steps: Raw.of(steps).text }
      : {
          ...{ op, type, id, key, graph, reader, min: min?.toString() },
          pattern: pattern?.text === "{}" ? "" : pattern?.text,
          from: from && JSON.stringify(from),
          as: as && JSON.stringify(as),
        };
    return op !== "follow" && (steps || type) && h("a", { href: link(space, "explain", question) }, "Why?");
  };
  /** @param {Group} group */
  const wants = (group) => (group.steps ?? [group]).map((want) => h("div", {}, ...wantLine(want)));
  /** @type {Column<Group>[]} */
  const columns = [
    { title: "Caller", kind: "name", cell: ({ as, alike }) => [alike > 1 && `${number(alike)} × `, caller(as)] },
    { title: "Wants to", kind: "wide", cell: wants },
    { title: "Waited", kind: "number", cell: (group) => span(since(group.since)) },
    { title: "", kind: "actions", cell: why },
  ];
  return table(columns, groups, ({ kind }) => kind);
}
