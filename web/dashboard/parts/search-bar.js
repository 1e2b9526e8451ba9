/** @import { Child } from "../core/dom.js" */
/** @import { Context } from "../views/registry.js" */
import { hasCode } from "../core/api.js";
import { h, show } from "../core/dom.js";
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

/** The type and pattern of a URL, or of a search bar. @param {URLSearchParams} params */
export function readTemplate(params) {
  return { type: params.get("type")?.trim() || "*", pattern: readPattern(params.get("pattern") ?? "") };
}

/**
 * For a button that acts on all matches. What stands in the bar is what the user means, searched for or not.
 * @param {HTMLFormElement} bar @param {(typed: URLSearchParams) => unknown} act
 */
export function asTyped(bar, act) {
  return () => {
    try {
      act(new URLSearchParams([...new FormData(bar)].map(([name, value]) => [name, String(value)])));
    } catch {
      // The search bar says what is wrong with it.
      bar.requestSubmit();
    }
  };
}

/**
 * As `keepFresh`, for work that asks what a search bar holds. If the server refuses that, the bar names the field.
 * @param {Context} context @param {HTMLFormElement} bar @param {Element} area @param {number} rest
 * @param {(asked: boolean) => Promise<void>} work
 */
export function keepSearching({ keepFresh }, bar, area, rest, work) {
  let isRefused = false;
  keepFresh(area, rest, async (asked) => {
    try {
      await work(asked);
      if (isRefused) clearRefusal(bar, h("div"));
      isRefused = false;
    } catch (error) {
      if (!bar.isConnected || !(hasCode(error, "INVALID") || hasCode(error, "NOPERM"))) throw error;
      // Saying it again would take the focus from someone who is mending it.
      if (isRefused) return;
      isRefused = true;
      show(area);
      showRefusal(bar, area, error);
    }
  });
}
