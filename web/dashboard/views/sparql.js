/** @import { View } from "./registry.js" */
import { request } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { counted, number } from "../core/format.js";
import { Raw } from "../core/json.js";
import { remember } from "../core/route.js";
import { choice, editor, field, form } from "../parts/forms.js";
import { clearRefusal, showRefusal } from "../parts/refusals.js";
import { readScope, scopeField, unreachableNote } from "../parts/scope.js";
import { button, card, copy, empty, loading, table } from "../parts/widgets.js";

/**
 * @typedef {{type: string, value: string, datatype?: string, "xml:lang"?: string}} Term
 * @typedef {Record<string, Term | Raw | undefined>} Solution
 * @typedef {{rdf?: string, boolean?: boolean, head?: {vars?: string[]}, results?: {bindings: Solution[]},
 *   unreachable?: string[]}} Result
 */

const EXAMPLE =
  "SELECT ?graph ?subject ?predicate ?object\nWHERE { GRAPH ?graph { ?subject ?predicate ?object } }\nLIMIT 50";
/** @type {[string, string][]} */
const MEDIATION = [
  ["", "As the space is set"],
  ["true", "Add them"],
  ["false", "Leave them out"],
];
const MOST_ROWS = 1000;
const LONGEST_TEXT = 200_000;

/** @type {View} */
export const sparql = {
  name: "sparql",
  title: "SPARQL",
  about: "Query the space's RDF graphs.",
  group: "Space",
  key: "q",
  icon: "M6 4a2 2 0 1 0 0 4 2 2 0 0 0 0-4zM18 7a2 2 0 1 0 0 4 2 2 0 0 0 0-4zM10 16a2 2 0 1 0 0 4 2 2 0 0 0 0-4zM8 6.5l8 2M6.6 8l2.8 8M16.7 10.5l-5.4 6",
  render(context) {
    const { space, params, signal } = context;
    const where = scopeField(context, "Where", params.get("scope"), { all: true });
    const text = editor(params.get("query") ?? EXAMPLE, { name: "query", class: "mono", rows: 8 });
    const mediation = choice(MEDIATION, params.get("mediation"));
    const area = h("div", { class: "stack" });
    let running = new AbortController();

    // A link only fills in the query. It may be a costly one, so running it is left to the reader.
    const run = async () => {
      running.abort();
      running = new AbortController();
      const stopped = AbortSignal.any([signal, running.signal]);
      clearRefusal(whole, area);
      show(area, loading("Running…"));
      try {
        const derives = mediation.value ? mediation.value === "true" : undefined;
        const body = { sparql: text.value, mediation: derives, scope: readScope(where.control.value) };
        remember({ query: text.value, mediation: mediation.value, scope: body.scope });
        const path = `spaces/${encodeURIComponent(space)}/query`;
        const result = /** @type {Result} */ (await request(path, { body, signal: stopped }));
        show(area, unreachableNote(result.unreachable), answer(result));
      } catch (error) {
        const message = error instanceof Error && /^the query: (scope: .*)/s.exec(error.message)?.[1];
        if (!stopped.aborted) showRefusal(whole, area, message || error);
      }
    };
    text.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
    });
    const submit = h("button", { type: "submit", class: "primary" }, "Run");
    const controls = h("div", { class: "row end" }, where.element, field("Derived triples", mediation), submit);
    const whole = form({ class: "stack" }, run, field("Query", text, "Ctrl+Enter runs it."), controls);
    return [whole, area];
  },
};

/** @param {Result} result */
function answer({ rdf, boolean, head, results }) {
  if (boolean !== undefined) return card("Answer", null, h("p", { class: "verdict body" }, String(boolean)));
  if (rdf) {
    const shown = rdf.length > LONGEST_TEXT ? `${rdf.slice(0, LONGEST_TEXT)}…` : rdf;
    const copyButton = button("Copy", () => copy(rdf));
    return card("Triples", copyButton, h("pre", { tabindex: 0 }, shown));
  }
  const solutions = results?.bindings ?? [];
  if (solutions.length === 0) return empty("No solutions", "A query sees the graphs that are ready.");
  const columns = (head?.vars ?? []).map((name) => ({
    title: `?${name}`,
    kind: "term",
    /** @param {Solution} solution */
    cell: (solution) => (Object.hasOwn(solution, name) ? term(solution[name]) : null),
  }));
  const cut = solutions.length > MOST_ROWS && h("span", { class: "muted" }, `the first ${number(MOST_ROWS)}`);
  return card(counted(solutions.length, "solution", "solutions"), cut, table(columns, solutions.slice(0, MOST_ROWS)));
}

/** A variable named like an entry's `data` arrives undecoded. @param {Term | Raw | undefined} given */
function term(given) {
  /** @type {Term} */
  const { type, value, datatype, "xml:lang": language } = given instanceof Raw ? JSON.parse(given.text) : given;
  if (type !== "literal") return h("code", {}, type === "bnode" ? `_:${value}` : `<${value}>`);
  const note = language ? `@${language}` : datatype?.replace("http://www.w3.org/2001/XMLSchema#", "");
  return [value, note && h("span", { class: "muted" }, ` ${note}`)];
}
