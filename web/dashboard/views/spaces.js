/** @import { SpaceSize, Stats } from "../core/replies.js" */
/** @import { Column } from "../parts/widgets.js" */
/** @import { Context, View } from "./registry.js" */
import { request, run } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { bytes, entries, number } from "../core/format.js";
import { statesToShow } from "../core/replies.js";
import { go, link } from "../core/route.js";
import { field, form, input, openDialog } from "../parts/forms.js";
import { FieldError } from "../parts/refusals.js";
import { button, empty, loading, table, toast } from "../parts/widgets.js";

const MOST_ROWS = 500;
/** Counts by state cost a request for each space. */
const MOST_DETAILED = 25;

/** @typedef {SpaceSize & {stats?: Stats}} Row */

/** @type {View} */
export const spaces = {
  name: "spaces",
  title: "Spaces",
  about: "A space needs no creating: open any name and write to it.",
  group: "Server",
  key: "s",
  icon: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  render(context) {
    const { signal } = context;
    const name = input("", {
      required: true,
      pattern: "[A-Za-z0-9_\\-]{1,64}",
      title: "1 to 64 of A-Z, a-z, 0-9, _ and -",
    });
    const open = form(
      { class: "row end" },
      () => go(link(name.value, "overview")),
      field("Space name", name),
      h("button", {}, "Open"),
    );
    const area = h("section", { class: "card" }, loading());
    context.keepFresh(area, 2000, async () => {
      const all = /** @type {{spaces: SpaceSize[]}} */ (await request("spaces", { signal })).spaces;
      const rows = all.slice(0, MOST_ROWS).map(async (size, at) => ({
        ...size,
        stats: at < MOST_DETAILED ? await run(size.name, "stats", {}, signal).catch(() => undefined) : undefined,
      }));
      const more =
        all.length > MOST_ROWS && h("footer", {}, `These are the first ${MOST_ROWS} of ${number(all.length)}.`);
      show(area, spaceTable(context, await Promise.all(rows)), more);
    });
    return [open, area];
  },
};

/** @param {Context} context @param {Row[]} rows */
function spaceTable(context, rows) {
  if (rows.length === 0) return empty("No spaces yet", "A space appears here once something is written to it.");
  /** @param {string} state @returns {Column<Row>} */
  const stateColumn = (state) => ({
    title: state,
    kind: "number minor",
    cell: ({ name, stats }) =>
      stats?.states[state]
        ? h(
            "a",
            { class: "toned", href: link(name, "entries", { state }), "data-tone": state },
            number(stats.states[state]),
          )
        : stats && h("span", { class: "muted" }, "–"),
  });
  /** @type {Column<Row>[]} */
  const columns = [
    { title: "Space", kind: "wide", cell: ({ name }) => h("a", { href: link(name, "overview") }, name) },
    { title: "Entries", kind: "number", cell: (row) => number(row.entries) },
    ...statesToShow((state) => rows.some(({ stats }) => stats?.states[state])).map(stateColumn),
    { title: "Size", kind: "number", cell: (row) => bytes(row.bytes) },
    {
      title: "",
      kind: "actions",
      cell: (row) =>
        context.mayIn(row.name)("admin") && button("Drop…", () => askToDrop(context, row), { class: "danger" }),
    },
  ];
  return table(columns, rows, ({ name }) => name);
}

/** @param {Context} context @param {Row} row */
function askToDrop({ changed }, { name, entries: count }) {
  const typed = input("", { required: true });
  const submit = async () => {
    if (typed.value !== name) throw new FieldError(typed, `Type ${name} to confirm.`);
    await run(name, "drop");
    toast(`Dropped ${name}.`);
    changed();
  };
  openDialog(
    { title: `Drop ${name}?`, action: "Drop", danger: true, submit },
    h(
      "p",
      {},
      `This removes ${entries(count)} for good, with the space's rules and history, and ends every wait in it.`,
    ),
    field("The space's name", typed),
  );
}
