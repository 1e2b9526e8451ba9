/** @import { Entry } from "../core/replies.js" */
/** @import { Context, View } from "./registry.js" */
import { h } from "../core/dom.js";
import { Raw } from "../core/json.js";
import { configurationList, saveConfiguration } from "../parts/configuration.js";
import { field, input, openDialog } from "../parts/forms.js";
import { button, card } from "../parts/widgets.js";

const SETTINGS = [
  {
    name: "default_ttl",
    label: "Time to live",
    unset: "forever",
    isText: true,
    hint: "For entries written with no ttl, such as 7d.",
  },
  { name: "max_attempts", label: "Most attempts", unset: "20", hint: "Claims before an entry is dead; 0 is no limit." },
  { name: "max_entries", label: "Most entries", unset: "no limit", hint: "Writes beyond this are refused." },
  { name: "default_graph", label: "Default graph", unset: "union", isText: true, hint: "For SPARQL: union or own." },
  {
    name: "mediation",
    label: "Mediation",
    unset: "false",
    hint: "Whether graphs match across vocabularies: true or false.",
  },
];

/** @type {View} */
export const settings = {
  name: "settings",
  title: "Settings",
  about: "Defaults and limits for this space.",
  group: "Configure",
  icon: "M4 7h9m4 0h3M15 5v4M4 17h3m4 0h9M9 15v4",
  render: (context) =>
    configurationList(context, "sys.space", ([entry]) => {
      const values = entry?.data.members();
      const rows = SETTINGS.map(({ name, label, unset, hint }) => [
        h("dt", {}, label),
        h("dd", {}, values?.get(name)?.plain ?? unset, h("small", {}, hint)),
      ]);
      const edit = button("Edit", () => openSettingsEditor(context, entry));
      return card(context.space, edit, h("dl", { class: "facts body" }, rows));
    }),
};

/** @param {Context} context @param {Entry | undefined} old */
function openSettingsEditor(context, old) {
  const values = old?.data.members() ?? new Map();
  const rows = SETTINGS.map((setting) => ({
    ...setting,
    control: input(values.get(setting.name)?.plain, { placeholder: setting.unset }),
  }));
  const submit = async () => {
    for (const { name, label, isText, control } of rows) {
      const typed = control.value.trim();
      if (typed) values.set(name, isText ? Raw.of(typed) : Raw.read(typed, `“${label}”`));
      else values.delete(name);
    }
    await saveConfiguration(context, "sys.space", "settings", Raw.of(values), old);
  };
  const fields = rows.map(({ label, control, hint }) => field(label, control, hint));
  openDialog({ title: `Settings of ${context.space}`, action: "Save", submit }, fields);
}
