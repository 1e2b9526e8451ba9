// Fields, and the dialogs that hold them.

/** @import { Attributes, Child } from "../core/dom.js" */
import { h } from "../core/dom.js";
import { Raw } from "../core/json.js";
import { clearRefusal, showRefusal } from "./refusals.js";
import { button } from "./widgets.js";

/** For the `list` attribute of a field that takes a type. The shell keeps the list filled. */
export const TYPE_NAMES = "type-names";

const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

/** @param {string | null | undefined} value @param {Attributes} attributes */
export function input(value, attributes = {}) {
  return h("input", { ...VERBATIM, value, ...attributes });
}

/** @param {string} value @param {Attributes} attributes */
export function editor(value, attributes = {}) {
  const rows = Math.min(16, Math.max(3, value.split("\n").length + 1));
  const area = h("textarea", { ...VERBATIM, rows, ...attributes });
  area.value = value;
  return area;
}

/** @param {[value: string, label: string][]} choices @param {string | null | undefined} chosen @param {Attributes} attributes */
export function choice(choices, chosen, attributes = {}) {
  const options = choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", attributes, options);
}

/** A parser for `readField`. @param {number} [least] @param {string} [otherwise] What else the user may have meant. */
export function wholeNumber(least = undefined, otherwise = "") {
  /** @param {string} typed */
  return (typed) => {
    if (/^-?\d+$/.test(typed) && Number(typed) >= (least ?? -Infinity)) return new Raw(BigInt(typed).toString());
    throw new Error(
      `Write a whole number${least === undefined ? "" : ` of ${least} or more`}, in digits only${otherwise}.`,
    );
  };
}

let fieldCount = 0;

/** @param {string} label @param {HTMLElement} control @param {Child} [hint] */
export function field(label, control, hint = undefined) {
  const id = `field-${++fieldCount}`;
  control.id = id;
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  const caption = h("label", { for: id }, label);
  return h("div", { class: "field" }, caption, control, hint && h("small", { id: `${id}-hint` }, hint));
}

/** @param {string} label @param {HTMLInputElement} box */
export function check(label, box) {
  return h("label", { class: "check" }, box, label);
}

/** @param {Attributes} attributes @param {() => unknown} submit @param {...Child} content */
export function form(attributes, submit, ...content) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h("form", { ...attributes, onsubmit }, ...content);
}

/**
 * Opens a modal form. If its action throws, it stays open with all that was typed, and shows the error beside the field
 * that it is about: see refusals.js.
 * @param {{title: string, action?: string, danger?: boolean, submit?: () => Promise<unknown>}} options
 * @param {...Child} content
 */
export function openDialog({ title, action, danger, submit }, ...content) {
  const fault = h("div");
  const confirm = action ? h("button", { class: danger ? "danger solid" : "primary" }, action) : undefined;
  const dismiss = button(action ? "Back" : "Close", () => dialog.close());
  const act = async () => {
    if (!confirm || confirm.disabled) return;
    confirm.disabled = true;
    clearRefusal(body, fault);
    try {
      await submit?.();
      dialog.close();
    } catch (error) {
      showRefusal(body, fault, error);
    } finally {
      confirm.disabled = false;
    }
  };
  const body = form({}, act, h("h2", {}, title), ...content, fault, h("footer", {}, dismiss, confirm));
  const dialog = h("dialog", { "aria-label": title }, body);
  dialog.addEventListener("close", () => dialog.remove());
  dialog.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) body.requestSubmit();
  });
  document.body.append(dialog);
  dialog.showModal();
}
