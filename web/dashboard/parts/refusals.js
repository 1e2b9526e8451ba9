// Puts a refusal beside the field that it is about, in the form's own words.

import { h, show } from "../core/dom.js";
import { errorText, problem } from "./widgets.js";

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control */

/** A fault in what was typed in one field. */
export class FieldError extends Error {
  /** @param {Control} control @param {string} mend */
  constructor(control, mend) {
    super(mend);
    this.control = control;
  }
}

/**
 * Parses what a field holds, and blames the field if that throws. An empty field gives undefined.
 * @template Value @param {Control} control @param {(typed: string) => Value} parse
 */
export function readField(control, parse) {
  try {
    return control.value.trim() ? parse(control.value.trim()) : undefined;
  } catch (error) {
    throw new FieldError(control, errorText(error));
  }
}

/** Refusals that do not start with the name of the option that they are about. @type {[RegExp, string, string?][]} */
const UNNAMED = [
  [/^".*" is not a type;/s, "type"],
  [/^this token may not use the type |^only an admin may touch |^a rule, .* cannot write /, "type"],
  [/^the URL |^".*" is not a space name;/s, "url"],
  [/^the declared type /, "data"],
  [/^write \d+: |^"write" must /, "write"],
  [/^the body: bad JSON at [^:]*: (.*)/s, "data", "$1"],
  [/^the key .* is in use by entry (\S+);.*/s, "key", "the entry $1 has this one already; choose another"],
  [/^the ttl of (\S+) runs .* the delay of (\S+) .*/, "ttl", "$1 ends before the delay of $2 does; make it longer"],
  [/^the entry would expire before .*/, "ttl", "it ends before the delay does; make it longer"],
];

/**
 * The server says where a fault is by a path, as in `step 2: sys.rule: write 1: ttl: …`. A control is known by its
 * `name`, and a group of controls by its `data-part`. In a group, the control named `*` holds all the rest.
 * @param {Element} within @param {string} message @returns {{control: Control | undefined, mend: string}}
 */
function locate(within, message) {
  const mend = message.replace(/^(step \d+: )?(sys\.\w+: )?/, "");
  const [, place = "", rest = ""] = /^"?([a-z_]+(?: \d+)?)"?: (.*)/s.exec(mend) ?? [];
  const group = within.querySelector(`[data-part="${place}"]`);
  if (group) return locate(group, rest);
  /** @param {string} name */
  const named = (name) => /** @type {Control | null} */ (within.querySelector(`[name~="${name}"]`)) ?? undefined;
  if (place && named(place)) return { control: named(place), mend: rest };
  const [shape, name = "", wording] = UNNAMED.find(([shape]) => shape.test(mend)) ?? [];
  if (shape && named(name)) return { control: named(name), mend: wording ? mend.replace(shape, wording) : mend };
  return { control: within.matches("[data-part]") ? named("*") : undefined, mend };
}

/** @param {Element} form @param {Element} area For a refusal that is about no one field. */
export function clearRefusal(form, area) {
  for (const control of form.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
  for (const note of form.querySelectorAll(".mend")) note.remove();
  show(area);
}

/** @param {Element} form @param {Element} area For a refusal that is about no one field. @param {unknown} error */
export function showRefusal(form, area, error) {
  clearRefusal(form, area);
  const message = error instanceof Error ? error.message : String(error);
  const { control, mend } = error instanceof FieldError ? { ...error, mend: message } : locate(form, message);
  const label = control?.labels?.[0]?.textContent;
  if (!control || !label) {
    show(area, problem(mend));
    return area.scrollIntoView({ block: "nearest" });
  }
  control.closest("details")?.setAttribute("open", "");
  control.setAttribute("aria-invalid", "true");
  control.after(h("small", { class: "mend", role: "alert" }, `${label}: ${errorText(mend)}`));
  control.focus();
  control.parentElement?.scrollIntoView({ block: "nearest" });
}
