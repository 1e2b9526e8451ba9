/** @import { Entry } from "../core/replies.js" */
/** @import { Context, View } from "./registry.js" */
import { h } from "../core/dom.js";
import { Raw } from "../core/json.js";
import { configurationList, saveConfiguration } from "../parts/configuration.js";
import { choice, field, input, openDialog, wholeNumber } from "../parts/forms.js";
import { readField } from "../parts/refusals.js";
import { button, card } from "../parts/widgets.js";

/** @param {string} typed */
function readLifetime(typed) {
  if (/^[^1-9]*0[^1-9]*$/.test(typed))
    throw new Error("That would remove each entry as it is written. Leave it empty to keep them.");
  return Raw.of(typed);
}

/**
 * A setting with `choices` is its first unless set.
 * @type {{name: string, label: string, unset: string, hint: string, read: (typed: string) => Raw, choices?: string[]}[]}
 */
const SETTINGS = [
  {
    name: "default_ttl",
    label: "Time to live",
    unset: "forever",
    read: readLifetime,
    hint: "For entries written with no ttl, such as 7d.",
  },
  {
    name: "max_attempts",
    label: "Most attempts",
    unset: "20",
    read: wholeNumber(0),
    hint: "Claims before an entry is dead; 0 is no limit.",
  },
  {
    name: "max_entries",
    label: "Most entries",
    unset: "no limit",
    read: wholeNumber(1, ", or leave it empty for no limit"),
    hint: "Writes beyond this are refused.",
  },
  {
    name: "default_graph",
    label: "Default graph",
    unset: "union",
    choices: ["union", "own"],
    read: Raw.of,
    hint: "What SPARQL sees outside GRAPH.",
  },
  {
    name: "mediation",
    label: "Mediation",
    unset: "false",
    choices: ["false", "true"],
    read: (typed) => new Raw(typed),
    hint: "Whether graphs match across vocabularies.",
  },
];

/** @param {Entry | undefined} entry @param {string} name */
function settingOf(entry, name) {
  const value = entry?.data.members().get(name)?.plain;
  // To the server, these are the same as leaving the setting out.
  return value === "null" || (name === "max_entries" && value === "0") ? undefined : value;
}

/** @type {View} */
export const settings = {
  name: "settings",
  title: "Settings",
  about: "Defaults and limits for this space.",
  group: "Configure",
  icon: "M4 7h9m4 0h3M15 5v4M4 17h3m4 0h9M9 15v4",
  render: (context) =>
    configurationList(context, "sys.space", ([entry]) => {
      const rows = SETTINGS.map(({ name, label, unset, hint }) => [
        h("dt", {}, label),
        h("dd", {}, settingOf(entry, name) ?? unset, h("small", {}, hint)),
      ]);
      const edit = button("Edit", () => openSettingsEditor(context, entry));
      return card(context.space, edit, h("dl", { class: "facts body" }, rows));
    }),
};

/** @param {Context} context @param {Entry | undefined} old */
function openSettingsEditor(context, old) {
  const values = old?.data.members() ?? new Map();
  const rows = SETTINGS.map((setting) => {
    const { name, unset, choices } = setting;
    const options = choices?.map((one) => /** @type {[string, string]} */ ([one === unset ? "" : one, one]));
    const value = settingOf(old, name);
    return {
      ...setting,
      control: options ? choice(options, value, { name }) : input(value, { name, placeholder: unset }),
    };
  });
  const submit = async () => {
    for (const { name, read, control } of rows) {
      const value = readField(control, read);
      if (value) values.set(name, value);
      else values.delete(name);
    }
    await saveConfiguration(context, "sys.space", "settings", Raw.of(values), old);
  };
  const fields = rows.map(({ label, control, hint }) => field(label, control, hint));
  openDialog({ title: `Settings of ${context.space}`, action: "Save", submit }, fields);
}
