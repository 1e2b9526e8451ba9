/** @import { Entry } from "../core/replies.js" */
/** @import { Context, View } from "./registry.js" */
import { run } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { counted } from "../core/format.js";
import { Raw } from "../core/json.js";
import { readPattern } from "../core/pattern.js";
import { link } from "../core/route.js";
import { configurationCards, removeButton, saveConfiguration } from "../parts/configuration.js";
import { editor, field, input, openDialog, TYPE_NAMES } from "../parts/forms.js";
import { readField } from "../parts/refusals.js";
import { button, card, errorText, jsonBlock } from "../parts/widgets.js";

/** @type {View} */
export const types = {
  name: "types",
  title: "Declared types",
  about: "What new entries of a type and its subtypes must match. Extra fields stay welcome.",
  group: "Configure",
  key: "t",
  icon: "M9 4C6 4 7 8 6 10c-.4 1-1 2-2 2 1 0 1.6 1 2 2 1 2 0 6 3 6m6-16c3 0 2 4 3 6 .4 1 1 2 2 2-1 0-1.6 1-2 2-1 2 0 6-3 6",
  count: (stats) => stats.types.find(({ type }) => type === "sys.type")?.entries ?? 0,
  render: (context) =>
    configurationCards(context, "sys.type", {
      add: "Declare a type",
      none: "No types are declared",
      advice: "Any type works without this. Declare one to refuse malformed entries when they are written.",
      card: typeCard,
      edit: openTypeEditor,
    }),
};

/** @param {Context} context @param {Entry} entry */
function typeCard(context, entry) {
  const pattern = entry.data.members().get("pattern") ?? Raw.of({});
  const misfits = link(context.space, "entries", { type: entry.key, pattern: Raw.of({ $not: pattern }).text });
  const actions = [
    h("a", { href: misfits }, "Find misfits"),
    button("Edit", () => openTypeEditor(context, entry)),
    removeButton(context, entry, "Entries of this type are no longer checked. None is removed."),
  ];
  return card(entry.key, actions, jsonBlock(pattern));
}

/** A pattern that asks for the same fields, of the same JSON types. @param {Raw} value @returns {unknown} */
function shapeOf(value) {
  if (value.isObject)
    return new Map([...value.members()].map(([name, item]) => [name.replace(/^\$/, "$$$$"), shapeOf(item)]));
  const kinds = { '"': "string", "[": "array", t: "boolean", f: "boolean" };
  return value.text === "null" ? {} : { $type: Reflect.get(kinds, value.text.charAt(0)) ?? "number" };
}

/** @param {Context} context @param {Entry | undefined} old */
function openTypeEditor(context, old) {
  const { space } = context;
  const name = input(old?.key, { name: "key", required: true, list: TYPE_NAMES, placeholder: "job.resize" });
  const declared = old?.data.members().get("pattern")?.pretty() ?? "";
  const pattern = editor(declared, {
    name: "pattern",
    required: true,
    rows: 8,
    placeholder: '{"w": {"$type": "integer", "$gt": 0}}',
  });
  const finding = h("p", { role: "status" });
  /** @param {(type: string) => Promise<string>} look */
  const reporting = (look) => async () =>
    show(finding, name.value.trim() ? await look(name.value.trim()).catch(errorText) : "Name the type first.");
  const suggest = reporting(async (type) => {
    const [sample] = (await run(space, "list", { type, limit: 1 })).entries;
    if (sample) pattern.value = Raw.of(shapeOf(sample.data)).pretty();
    return sample ? `This is the shape of ${sample.id}.` : "No entry of this type is in the space to learn from.";
  });
  const test = reporting(async (type) => {
    const { count } = await run(space, "count", { type, pattern: { $not: readPattern(pattern.value) } });
    return count === 0 ? "Every entry in the space fits." : `${counted(count, "entry does", "entries do")} not fit.`;
  });
  const submit = async () => {
    const data = Raw.of({ ...Object.fromEntries(old?.data.members() ?? []), pattern: readField(pattern, readPattern) });
    await saveConfiguration(context, "sys.type", name.value.trim(), data, old);
  };
  openDialog(
    { title: old ? `Edit ${old.key}` : "Declare a type", action: "Save", submit },
    field("Type", name),
    field("Pattern", pattern, "Entries that are already in the space stay, even if they do not fit."),
    h("div", { class: "row" }, button("Suggest from an entry", suggest), button("Test on the space", test)),
    finding,
  );
}
