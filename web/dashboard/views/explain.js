/** @import { Want } from "../core/replies.js" */
/** @import { Finding } from "../core/wants.js" */
/** @import { Context, View } from "./registry.js" */
import { h, show } from "../core/dom.js";
import { counted, entries } from "../core/format.js";
import { decode, Raw } from "../core/json.js";
import { readPattern } from "../core/pattern.js";
import { go, link } from "../core/route.js";
import { examine } from "../core/wants.js";
import { wantLine } from "../parts/diagnosis.js";
import { field, input } from "../parts/forms.js";
import { keepSearching, searchBar } from "../parts/search-bar.js";
import { card, empty, entryLink, loading } from "../parts/widgets.js";

const OBSTACLES = new Map([
  ["delayed", "delayed"],
  ["claimed", "held by someone else"],
  ["dead", "dead, until retried"],
  ["moving", "on the way to another space"],
  ["needs", "blocked until other entries are done"],
  ["limit", "held back by a limit"],
  ["lane", "behind another entry in a lane"],
  ["routed", "addressed to another caller"],
  ["read", "already read by the reader"],
]);

/** The fields beyond the type and the pattern: name, label and placeholder. */
const FIELDS = [
  ["key", "Key", "any"],
  ["as", "Caller", "device=front"],
];
/** These are on show only when a link gives them. */
const RARE_FIELDS = [
  ["id", "Id"],
  ["from", "From"],
  ["graph", "Graph"],
  ["reader", "Reader"],
  ["min", "At once"],
];

/** @type {View} */
export const explain = {
  name: "explain",
  title: "Explain",
  about: "What would a take get, and what keeps the nearest entries from matching?",
  group: "Space",
  key: "x",
  icon: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM9.5 9.5a2.5 2.5 0 1 1 4 2c-1 .7-1.5 1-1.5 2m0 3v.1",
  render(context) {
    const { space, params, signal } = context;
    const controls = [...FIELDS, ...RARE_FIELDS.filter(([name = ""]) => params.has(name))].map(
      ([name = "", label = "", placeholder]) => ({
        name,
        label,
        control: input(params.get(name), { name, placeholder }),
      }),
    );
    /** @param {{type: string, pattern: string}} typed */
    const ask = ({ type, pattern }) => {
      const more = Object.fromEntries(controls.map(({ name, control }) => [name, control.value]));
      go(link(space, "explain", { op: params.get("op"), type: type || "*", pattern, ...more }));
    };
    const search = searchBar(
      params,
      "Explain",
      ask,
      controls.map(({ label, control }) => field(label, control)),
    );
    // An answer looks at every entry of the type, so none is sought until there is a question.
    if (params.size === 0) {
      return [
        search,
        h("section", { class: "card" }, empty("Ask about a template", "Give a type, a pattern or both.")),
      ];
    }
    const area = h("div", { class: "stack" }, loading("Looking at every entry of the type…"));
    keepSearching(context, search, area, 3000, async () => {
      const findings = await examine(space, wantsIn(params), signal);
      show(
        area,
        params.has("steps") ? findings.map((one) => step(space, one)) : findings.flatMap((one) => answer(context, one)),
      );
    });
    return [!params.has("steps") && search, area];
  },
};

/** @param {URLSearchParams} params @returns {Want[]} */
function wantsIn(params) {
  const steps = params.get("steps");
  if (steps) return /** @type {Want[]} */ (Raw.read(steps, "The list of steps").items().map(decode));
  const [op = "take", type, id, key, graph, reader, min] = ["op", "type", "id", "key", "graph", "reader", "min"].map(
    (name) => params.get(name) || undefined,
  );
  const [from, as] = ["from", "as"]
    .map((name) => params.get(name))
    .map((text) => (text ? JSON.parse(readPattern(text).text) : undefined));
  const pattern = readPattern(params.get("pattern") ?? "");
  return [{ op, type, pattern, id, key, from, graph, as, reader, min: Number(min) || undefined }];
}

/** One step of an `atomic`. @param {string} space @param {Finding} finding */
function step(space, finding) {
  const state = h(
    "span",
    { class: "badge", "data-tone": finding.isMet ? "ready" : "dead" },
    finding.isMet ? "can go" : "waits",
  );
  const misses = !finding.isMet && finding.want.op !== "absent" && nearestMisses(space, finding);
  const title = h("span", {}, "To ", ...wantLine(finding.want));
  return card(title, state, h("div", { class: "body" }, verdict(finding)), misses);
}

/** @param {Finding} finding */
function verdict({ verdict, explanation: { blocked = {} } }) {
  const obstacles = Object.entries(blocked).flatMap(([reason, count]) =>
    count ? h("li", {}, `${counted(count, "is", "are")} ${OBSTACLES.get(reason) ?? reason}.`) : [],
  );
  return [h("p", { class: "verdict" }, verdict), obstacles.length > 0 && h("ul", {}, obstacles)];
}

/** @param {string} space @param {Finding} finding */
function nearestMisses(space, { explanation: { nearest = [] } }) {
  const misses = nearest.map((miss) =>
    h(
      "li",
      {},
      h("div", {}, entryLink(space, miss), " ", h("b", {}, miss.type)),
      miss.reasons.map((reason) => h("div", { class: "reason" }, reason)),
    ),
  );
  return misses.length > 0 && h("ul", { class: "findings body" }, misses);
}

/** @param {Context} context @param {Finding} finding */
function answer({ space, params }, finding) {
  const { matches, examined, search = [], similar_types: similar = [] } = finding.explanation;
  const asked = Object.fromEntries(params);
  const suggestions = similar.map((type) => [" ", h("a", { href: link(space, "explain", { ...asked, type }) }, type)]);
  const misses = nearestMisses(space, finding);
  const methods = search
    .slice(0, 50)
    .map(({ type, method, field }) =>
      h("li", {}, h("b", {}, type), method === "index" ? ` by its index on ${field}` : " by a scan"),
    );
  const { type, pattern, key, id, from, graph } = asked;
  const isListable = matches > 0 && !(id || from || graph);
  const list = isListable && h("a", { href: link(space, "entries", { type, pattern, key }) }, "List them");
  return [
    card(
      "Verdict",
      list,
      h(
        "div",
        { class: "body" },
        verdict(finding),
        matches === 0 && search.length === 0 && h("p", {}, "The space has no entry of that type."),
        similar.length > 0 && h("p", {}, "Similar types:", suggestions),
      ),
    ),
    misses && card("Nearest misses", null, misses),
    methods.length > 0 &&
      card(
        "How it was searched",
        h("span", { class: "muted" }, `${entries(examined)} examined`),
        h("div", { class: "body" }, h("ul", {}, methods)),
      ),
  ];
}
