/** @import { Context } from "../views/registry.js" */
import { h } from "../core/dom.js";
import { go, link } from "../core/route.js";
import { field, form, input } from "./forms.js";

/**
 * A form that narrows a view by the start of one field, and the pattern for what the URL holds.
 * @param {Context} context @param {string} view @param {string} name @param {string} label
 */
export function prefixSearch({ space, params }, view, name, label) {
  const prefix = params.get("prefix");
  const typed = input(prefix, { name: "prefix", class: "mono", "aria-keyshortcuts": "/" });
  const submit = () => go(link(space, view, { prefix: typed.value }));
  const bar = form({ class: "search", role: "search" }, submit, field(label, typed), h("button", {}, "Search"));
  return { bar, pattern: prefix ? { [name]: { $prefix: prefix } } : undefined };
}
