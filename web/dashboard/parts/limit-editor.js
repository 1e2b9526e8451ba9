// The dialog that adds or changes a limit.

/** @import { Entry } from "../core/replies.js" */
/** @import { Context } from "../views/registry.js" */
import { h } from "../core/dom.js";
import { Raw } from "../core/json.js";
import { readPattern } from "../core/pattern.js";
import { saveConfiguration } from "./configuration.js";
import { check, editor, field, input, openDialog, TYPE_NAMES, wholeNumber } from "./forms.js";
import { FieldError, readField } from "./refusals.js";

/** @param {Context} context @param {Entry | undefined} old */
export function openLimitEditor(context, old) {
  const limit = old?.data.members() ?? new Map();
  /** @param {string} name @param {object} more */
  const text = (name, more = {}) => input(old?.data.given(name)?.plain, { name, ...more });
  /** @param {string} name */
  const box = (name) => h("input", { type: "checkbox", checked: limit.get(name)?.text === "true" });
  const name = input(old?.key, { name: "key", required: true, placeholder: "mail-gateway" });
  const type = text("type", { required: true, list: TYPE_NAMES, placeholder: "job.email" });
  const pattern = text("pattern", { class: "mono", placeholder: "any" });
  const running = text("running", { inputmode: "numeric", placeholder: "any number" });
  const rate = text("rate", { placeholder: "such as 100/1m" });
  const by = text("by", { placeholder: "a field, or type" });
  const [fair, paused] = [box("fair"), box("paused")];
  const example = '[{"value": "acme", "running": 10}]';
  const overrides = editor(limit.get("overrides")?.pretty() ?? "", { name: "overrides", placeholder: example });

  const submit = async () => {
    const data = {
      type: type.value.trim(),
      pattern: readField(pattern, readPattern),
      by: readField(by, (typed) => typed.replace(/^(?!type$)(data\.)?/, "data.")),
      running: readField(running, wholeNumber(1, ", or pause the limit to hand out none")),
      rate: readField(rate, String),
      fair: fair.checked || undefined,
      paused: paused.checked || undefined,
      overrides: readField(overrides, (typed) => Raw.read(typed, "It")),
    };
    if (!data.by && (data.fair || data.overrides)) {
      throw new FieldError(by, "Name the field whose values take turns, or have terms of their own.");
    }
    if (!old && !(data.running || data.rate || data.fair || data.paused || data.overrides)) {
      throw new FieldError(running, "Give a number or a rate, or the limit holds nothing back.");
    }
    await saveConfiguration(context, "sys.limit", name.value.trim(), Raw.of(data), old);
  };
  openDialog(
    { title: old ? `Edit ${old.key}` : "New limit", action: "Save", submit },
    h("div", { class: "fields" }, field("Name", name), field("Type", type)),
    field("Pattern", pattern),
    h("div", { class: "fields" }, field("Most at once", running), field("Rate", rate), field("For each", by)),
    check("The values take turns, so that one's backlog does not delay another", fair),
    check("Paused: hand out none", paused),
    h(
      "details",
      { open: limit.has("overrides") },
      h("summary", {}, "Other terms for some values"),
      field("Overrides", overrides),
    ),
  );
}
