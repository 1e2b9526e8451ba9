/** @import { Group } from "../core/bulk.js" */
/** @import { Child } from "../core/dom.js" */
/** @import { Entry } from "../core/replies.js" */
/** @import { Column } from "../parts/widgets.js" */
/** @import { Context, View } from "./registry.js" */
import { hasCode } from "../core/api.js";
import { groups } from "../core/bulk.js";
import { h } from "../core/dom.js";
import { counted, number } from "../core/format.js";
import { Raw } from "../core/json.js";
import { link } from "../core/route.js";
import { removeButton } from "../parts/configuration.js";
import { meter } from "../parts/jobs.js";
import { openLimitEditor } from "../parts/limit-editor.js";
import { isPaused, pauseButton, settingsPage } from "../parts/settings-pages.js";
import { button, card, jsonLine, table } from "../parts/widgets.js";

const MOST_VALUES = 6;

/** @typedef {{value: string, running: number, ready: number}} Use One value of a limit's `by`, as JSON. */

/** @type {View} */
export const limits = {
  name: "limits",
  title: "Limits",
  about: "How many jobs may run at once, and how fast they may start.",
  group: "Configure",
  key: "m",
  icon: "M4 18a9 9 0 1 1 16 0M12 14l4-5",
  count: ({ types }) => types.find(({ type }) => type === "sys.limit")?.entries ?? 0,
  render(context) {
    /** By `versionOf` a limit. Null if it has too many values to count. @type {Map<string, Use[] | null>} */
    const uses = new Map();
    /** @type {Entry[]} */
    let shown = [];
    let redraw = () => {};
    const advice =
      "A limit holds back the jobs that match it: so many at once, so many a minute, or none while it is paused.";
    const page = settingsPage(
      context,
      "limit",
      advice,
      () => openLimitEditor(context, undefined),
      async (entries, draw) => {
        const isNew = entries.some(({ id }) => !shown.some((old) => old.id === id));
        shown = entries;
        redraw = () => draw(entries.map((entry) => limitCard(context, entry, uses.get(versionOf(entry)))));
        redraw();
        if (isNew) context.changed();
      },
    );
    // Counting by a field may look at every entry, so the cards do not wait for it.
    const fault = h("div");
    context.keepFresh(fault, 1000, async () => {
      for (const entry of shown) {
        uses.set(versionOf(entry), await countUse(context, entry.data.members(), uses.get(versionOf(entry)) ?? []));
        redraw();
      }
      fault.replaceChildren();
    });
    context.monitor.watch(context.signal, () => redraw());
    return h("div", { class: "stack" }, page, fault);
  },
};

/** Equal for as long as it counts the same entries in the same way. @param {Entry} entry */
function versionOf({ id, data }) {
  const limit = data.members();
  return [id, ...["type", "pattern", "by"].map((name) => limit.get(name)?.text)].join();
}

/**
 * A value that falls idle keeps its row, so that the cards below, and their buttons, stay where they are.
 * @param {Context} context @param {Map<string, Raw>} limit @param {Use[]} before @returns {Promise<Use[] | null>}
 */
async function countUse({ space, signal }, limit, before) {
  const by = limit.get("by")?.plain;
  const template = { type: limit.get("type") ?? "*", pattern: limit.get("pattern"), by: by ?? "state" };
  const uses = new Map(before.slice(0, MOST_VALUES).map(({ value }) => [value, { value, running: 0, ready: 0 }]));
  /** @param {Group[]} found @param {"running" | "ready"} part */
  const add = (found, part) => {
    for (const { value, count } of found) {
      // An entry counts under each element of an array.
      const each =
        !by || !value || value.text === "[]"
          ? [""]
          : value.text.startsWith("[")
            ? value.items().map(({ text }) => text)
            : [value.text];
      for (const text of new Set(each)) {
        const use = uses.get(text) ?? { value: text, running: 0, ready: 0 };
        uses.set(text, { ...use, [part]: use[part] + count });
      }
    }
  };
  try {
    add(await groups(space, { ...template, state: "claimed" }, signal), "running");
    add(await groups(space, { ...template, state: "ready" }, signal), "ready");
  } catch (error) {
    if (hasCode(error, "LIMIT")) return null;
    throw error;
  }
  return [...uses.values()].sort((a, b) => b.running - a.running || b.ready - a.ready);
}

/** @param {string} label @param {number} used @param {number} most @param {string} per */
function gauge(label, used, most, per = "") {
  const figure = h("span", {}, h("b", {}, number(used)), ` of ${number(most)}${per}`);
  return h(
    "div",
    { class: "gauge" },
    h("div", { class: "row apart" }, label, figure),
    meter(used, most, label, used >= most ? "held back" : "load"),
  );
}

/** @param {Context} context @param {Entry} entry @param {Use[] | null | undefined} uses */
function limitCard(context, entry, uses) {
  const limit = entry.data.members();
  const [type, by, running, rate] = ["type", "by", "running", "rate"].map((name) => limit.get(name)?.plain);
  const pattern = limit.get("pattern");
  const { latest, error } = context.monitor;
  const use = latest &&
    !error && { running: 0, handed_out: 0, ...latest.limits?.find(({ name }) => name === entry.key) };
  const [most, period] = rate?.split("/") ?? [];
  const board = link(context.space, "board", { type, pattern: pattern?.text, by: by?.replace(/^data\.(?!type$)/, "") });
  const busiest = by ? ", by the busiest value" : "";
  const body = h(
    "div",
    { class: "body" },
    h(
      "p",
      {},
      h("a", { href: board }, type ?? "*"),
      " ",
      pattern && pattern.text !== "{}" && jsonLine(pattern),
      by && [" for each ", h("code", {}, by)],
      limit.get("fair")?.text === "true" && ", taking turns",
    ),
    use && running && (!by || uses === null) && gauge(`Running${busiest}`, use.running, Number(running)),
    use && rate && gauge(`Started${busiest}`, use.handed_out, Number(most), ` in ${period}`),
    !by && uses && h("small", {}, `${counted(uses[0]?.ready ?? 0, "job")} ready`),
    uses === null && h("small", {}, "There are too many values to list."),
  );
  const title = [entry.key, " ", isPaused(entry) && h("span", { class: "badge", "data-tone": "held back" }, "paused")];
  const actions = [
    pauseButton(context, entry),
    button("Edit", () => openLimitEditor(context, entry)),
    removeButton(context, entry, "The jobs that it holds back can be handed out at once."),
  ];
  const whole = card(title, actions, body, by && uses?.length ? values(limit, uses) : null);
  whole.dataset.key = entry.id;
  return whole;
}

/** @param {Map<string, Raw>} limit @param {Use[]} uses @returns {Child} */
function values(limit, uses) {
  const overrides = (limit.get("overrides")?.items() ?? []).map((own) => own.members());
  /** @param {Use} use @param {string} name */
  const term = ({ value }, name) =>
    (overrides.find((own) => own.get("value")?.text === value)?.get(name) ?? limit.get(name))?.plain;
  /** @param {Use} use */
  const running = (use) => {
    const most = Number(term(use, "running"));
    const bar = most > 0 && meter(use.running, most, "Running", use.running >= most ? "held back" : "load");
    return h("div", { class: "inline-gauge" }, bar, `${number(use.running)}${bar ? ` of ${number(most)}` : ""}`);
  };
  /** @type {Column<Use>[]} */
  const columns = [
    {
      title: "Value",
      kind: "wide",
      cell: (use) => [
        use.value ? new Raw(use.value).plain : h("i", {}, "without the field"),
        term(use, "paused") === "true" && " (paused)",
      ],
    },
    { title: "Running", kind: "number", cell: running },
    { title: "Ready", kind: "number", cell: ({ ready }) => number(ready) },
  ];
  const rows = uses.slice(0, MOST_VALUES).sort((a, b) => (a.value < b.value ? -1 : 1));
  const more =
    uses.length > MOST_VALUES && h("footer", {}, `The ${MOST_VALUES} busiest of ${number(uses.length)} values.`);
  return [table(columns, rows, ({ value }) => value), more];
}
