// What the editors of keyed `sys.*` entries share.

/** @import { Child } from "../core/dom.js" */
/** @import { Raw } from "../core/json.js" */
/** @import { Entry } from "../core/replies.js" */
/** @import { Context } from "../views/registry.js" */
import { run } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { asShown, guarded } from "../core/guard.js";
import { openDialog } from "./forms.js";
import { button, empty, loading, toast } from "./widgets.js";

/**
 * Shows all entries of one type, in order of key, and keeps them fresh.
 * @param {Context} context @param {string} type @param {(entries: Entry[]) => Child} render
 */
export function configurationList(context, type, render) {
  if (!context.may("admin", type))
    return empty("For admins only", "Sign in with a token that has the admin permission.");
  const area = h("div", { class: "stack" }, loading());
  context.keepFresh(area, 3000, async () => {
    const entries = [];
    /** @type {string | null | undefined} */
    let after;
    do {
      /** @type {{entries: Entry[], next?: string | null}} */
      const page = await run(context.space, "list", { type: `=${type}`, limit: 1000, after }, context.signal);
      entries.push(...page.entries);
      after = page.next;
    } while (after);
    show(area, render(entries.sort((a, b) => ((a.key ?? "") < (b.key ?? "") ? -1 : 1))));
  });
  return area;
}

/**
 * A card for each entry of one type, under a button that adds another.
 * @param {Context} context @param {string} type
 * @param {{add: string, none: string, advice: string, card: (context: Context, entry: Entry) => HTMLElement,
 *   edit: (context: Context, old: Entry | undefined) => void}} kind
 */
export function configurationCards(context, type, { add, none, advice, card, edit }) {
  const openNew = () => edit(context, undefined);
  return configurationList(context, type, (entries) => [
    h("div", { class: "row" }, button(add, openNew)),
    ...entries.map((entry) => card(context, entry)),
    entries.length === 0 && h("section", { class: "card" }, empty(none, advice)),
  ]);
}

/**
 * Saves without overwriting anyone else's work: the entry being edited must be unchanged, and a new name unused.
 * @param {Context} context @param {string} type @param {string} key @param {Raw} data @param {Entry | undefined} old
 */
export async function saveConfiguration({ space, changed }, type, key, data, old) {
  const current = old && (await asShown(space, old));
  const guard = current && { id: current.id, if_version: current.version };
  // Replacing keeps what the server holds beside the data, such as a schedule's last tick. An empty patch is its guard.
  const isReplaced = current?.key === key;
  const first = guard ? [isReplaced ? { op: "update", ...guard, patch: {} } : { op: "delete", ...guard }] : [];
  const write = { op: "write", type, key, data, on_conflict: isReplaced ? "replace" : "error" };
  await run(space, "atomic", { steps: [...first, write] });
  toast(`Saved ${key}.`);
  changed();
}

/** @param {Context} context @param {Entry} entry @param {string} effect */
export function removeButton({ space, changed }, entry, effect) {
  const { key } = entry;
  const submit = async () => {
    await guarded(space, entry, ({ id, version }) => run(space, "delete", { id, if_version: version }));
    toast(`Removed ${key}.`);
    changed();
  };
  const ask = () => openDialog({ title: `Remove ${key}?`, action: "Remove", danger: true, submit }, h("p", {}, effect));
  return button("Remove", ask, { class: "danger" });
}
