/** @import { Child } from "../core/dom.js" */
import { h } from "../core/dom.js";
import { readPattern } from "../core/pattern.js";
import { field, form, input, TYPE_NAMES } from "./forms.js";
import { clearRefusal, readField, showRefusal } from "./refusals.js";

/**
 * A form for a template. It holds the `type` and `pattern` of the URL, and submits only a pattern that can be read.
 * @param {URLSearchParams} params @param {string} action
 * @param {(typed: {type: string, pattern: string}) => void} submit @param {...Child} more
 */
export function searchBar(params, action, submit, ...more) {
  const type = input(params.get("type"), { name: "type", list: TYPE_NAMES, placeholder: "any" });
  const pattern = input(params.get("pattern"), {
    name: "pattern",
    class: "mono",
    placeholder: 'w>=640 name=cat   or   {"tags":{"$contains":"gpu"}}',
    "aria-keyshortcuts": "/",
  });
  const fault = h("div", { class: "fault" });
  const check = () => {
    clearRefusal(bar, fault);
    try {
      readField(pattern, readPattern);
      submit({ type: type.value.trim(), pattern: pattern.value.trim() });
    } catch (error) {
      showRefusal(bar, fault, error);
    }
  };
  const bar = form(
    { class: "search", role: "search" },
    check,
    field("Type", type),
    field("Pattern", pattern),
    ...more,
    h("button", { class: "primary" }, action),
    fault,
  );
  return bar;
}
