// The choice between this space and those that it is linked with.

/** @import { Context } from "../views/registry.js" */
import { request } from "../core/api.js";
import { h } from "../core/dom.js";
import { choice, field, input } from "./forms.js";

/** @typedef {{id?: string, links: {name: string, space?: string}[], spaces: {id: string, name: string}[]}} Report */

/** The last answer for each space, so that a form is drawn whole at once. @type {Map<string, string[]>} */
const knownNames = new Map();

/** A neighbour goes by the name of the link to it. @param {string} space @param {AbortSignal} signal */
async function linkedNames(space, signal) {
  const { id: here, links, spaces } = /** @type {Report} */ (await request(`spaces/${space}/links`, { signal }));
  const others = spaces.filter(({ id }) => id !== here);
  return others.map(({ id, name }) => links.find((link) => link.space === id)?.name ?? name).sort();
}

/**
 * A field for the option `scope`, whose value is empty for this space. It is hidden where there is nothing to choose.
 * @param {Context} context @param {string} label @param {string | null} chosen @param {{all: boolean}} offer
 */
export function scopeField({ space, signal, may }, label, chosen, { all }) {
  // Only an admin may list the links. A wrong name is refused with the right ones.
  if (!may("admin")) {
    const control = input(chosen, { name: "scope", placeholder: all ? "here, a name or all" : "here, or a name" });
    const element = field(label, control);
    element.hidden = !may("remote") && !chosen;
    return { control, element };
  }
  const control = choice([["", "This space"]], "", { name: "scope" });
  const element = field(label, control);
  /** @param {string[]} names */
  const offer = (names) => {
    for (const name of names) {
      if ([...control.options].some(({ value }) => value === name)) continue;
      control.append(h("option", { value: name, selected: name === chosen }, name === "all" ? "All spaces" : name));
    }
    element.hidden = control.options.length === 1;
  };
  /** @param {string[]} names */
  const withAll = (names) => (all && names.length > 0 ? ["all", ...names] : names);
  offer([...withAll(knownNames.get(space) ?? []), ...(chosen ? [chosen] : [])]);
  linkedNames(space, signal).then(
    (names) => {
      knownNames.set(space, names);
      offer(withAll(names));
    },
    // The view's own requests report an outage.
    () => {},
  );
  return { control, element };
}

/** What the URL or a field holds, as the option. @param {string | null} typed */
export function readScope(typed) {
  const scope = typed?.trim();
  return !scope || scope === "here" || scope === "local" ? undefined : scope;
}

/** @param {string[] | undefined} names */
export function unreachableNote(names) {
  if (!names?.length) return null;
  return h("p", { class: "problem", role: "status" }, `This leaves out what cannot be reached: ${names.join(", ")}.`);
}
