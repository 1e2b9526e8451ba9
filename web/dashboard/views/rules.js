/** @import { Entry } from "../core/replies.js" */
/** @import { Context, View } from "./registry.js" */
import { h } from "../core/dom.js";
import { Raw } from "../core/json.js";
import { readPattern } from "../core/pattern.js";
import { loopOf } from "../core/rehearsal.js";
import { configurationCards, removeButton, saveConfiguration } from "../parts/configuration.js";
import { check, editor, field, input, openDialog, TYPE_NAMES } from "../parts/forms.js";
import { FieldError, readField } from "../parts/refusals.js";
import { button, card, jsonLine } from "../parts/widgets.js";

/** @type {View} */
export const rules = {
  name: "rules",
  title: "Rules",
  about: "The patch panel: when a matching entry is written, write others in the same atomic step.",
  group: "Configure",
  key: "r",
  icon: "M3 7h5c5 0 3 10 8 10h5m-3-3 3 3-3 3M8 7h13m-3-3 3 3-3 3",
  count: ({ types }) => types.find(({ type }) => type === "sys.rule")?.entries ?? 0,
  render: (context) =>
    configurationCards(context, "sys.rule", {
      add: "New rule",
      none: "No rules yet",
      advice:
        "A rule joins programs that know nothing of each other: it can turn a button's event into a lamp's command.",
      card: ruleCard,
      edit: openRuleEditor,
    }),
};

/** @param {Raw} output */
function readOutput(output) {
  const options = output.members();
  const [type, data] = [options.get("type")?.plain, options.get("data")];
  options.delete("type");
  options.delete("data");
  return { type, data, options: options.size > 0 ? Raw.of(options) : undefined };
}

/** @param {Context} context @param {Entry} entry */
function ruleCard(context, entry) {
  const rule = entry.data.members();
  const outputs = (rule.get("write")?.items() ?? [])
    .map(readOutput)
    .map(({ type, data, options }) =>
      h("div", {}, h("b", {}, type), " ", jsonLine(data), options && h("small", {}, `with ${options.text}`)),
    );
  const events = rule
    .get("on")
    ?.items()
    .map(({ plain }) => plain)
    .join(" or ");
  const isConsumed = rule.get("consume")?.text === "true";
  const trigger = h("div", {}, h("b", {}, rule.get("type")?.plain), " ", jsonLine(rule.get("pattern")));
  const actions = [
    button("Edit", () => openRuleEditor(context, entry)),
    removeButton(context, entry, "The rule stops firing. What it has already written stays."),
  ];
  const flow = h(
    "div",
    { class: "flow body" },
    h("div", {}, h("h3", {}, isConsumed ? "In place of" : events ? `When ${events}` : "On each"), trigger),
    h("span", { "aria-hidden": "true" }, "→"),
    h("div", {}, h("h3", {}, "Write"), outputs.length > 0 ? outputs : "nothing"),
  );
  return card(entry.key, actions, flow);
}

/** @param {Context} context @param {Entry | undefined} old */
function openRuleEditor(context, old) {
  const rule = old?.data.members() ?? new Map();
  const name = input(old?.key, { name: "key", required: true, placeholder: "switch-to-lamp" });
  const type = input(rule.get("type")?.plain, {
    name: "type",
    required: true,
    list: TYPE_NAMES,
    placeholder: "switch.pressed",
  });
  const pattern = editor(rule.get("pattern")?.pretty() ?? "{}", { name: "pattern", rows: 2 });
  const consume = h("input", { type: "checkbox", checked: rule.get("consume")?.text === "true" });
  const outputs = h("div", { class: "stack" });
  /** @type {Set<() => Raw>} */
  const readers = new Set();

  /** @param {Raw} output */
  const addOutput = (output) => {
    const given = readOutput(output);
    const outputType = input(given.type, { name: "type", required: true, list: TYPE_NAMES, placeholder: "lamp.set" });
    const data = editor(given.data?.pretty() ?? "{}", { name: "data", required: true });
    const options = input(given.options?.text, { name: "*", class: "mono", placeholder: '{"ttl":"1m"}' });
    const read = () => {
      const extra = readField(options, readPattern) ?? Raw.of({});
      if (!extra.isObject) throw new FieldError(options, 'Write them as an object, like {"ttl":"1m"}.');
      const fixed = { type: outputType.value.trim(), data: readField(data, (typed) => Raw.read(typed, "The data")) };
      return Raw.of({ ...fixed, ...Object.fromEntries(extra.members()) });
    };
    const remove = () => {
      readers.delete(read);
      group.remove();
    };
    const group = h(
      "fieldset",
      {},
      h("div", { class: "fields" }, field("Write type", outputType), field("Options", options)),
      field("Data", data, 'A string such as "$.room.name" stands for that part of the matching data.'),
      h("div", {}, button("Remove this output", remove)),
    );
    readers.add(read);
    outputs.append(group);
  };
  for (const output of rule.get("write")?.items() ?? (old ? [] : [Raw.of({})])) addOutput(output);

  const submit = async () => {
    if (readers.size === 0 && !consume.checked)
      throw new Error("The rule would do nothing. Add an output, or let it consume.");
    for (const [at, group] of [...outputs.children].entries()) group.setAttribute("data-part", `write ${at + 1}`);
    const data = Raw.of({
      ...Object.fromEntries(rule),
      type: type.value.trim(),
      pattern: readField(pattern, readPattern) ?? {},
      consume: consume.checked,
      write: [...readers].map((read) => read()),
    });
    const loop = await loopOf(context.space, name.value.trim(), data, old);
    if (loop) {
      const cause =
        loop.length > 1 ? `The rules ${loop.join(", ")} would fire each other` : "The rule would fire itself";
      throw new FieldError(
        pattern,
        `${cause} in a loop, and such writes are refused. Narrow this, or write another type.`,
      );
    }
    await saveConfiguration(context, "sys.rule", name.value.trim(), data, old);
  };
  openDialog(
    { title: old ? `Edit ${old.key}` : "New rule", action: "Save", submit },
    h("div", { class: "fields" }, field("Name", name), field("On type", type)),
    field("Pattern", pattern),
    check("Consume the entry, so that only the outputs are seen", consume),
    outputs,
    h(
      "div",
      {},
      button("Add an output", () => addOutput(Raw.of({}))),
    ),
  );
}
