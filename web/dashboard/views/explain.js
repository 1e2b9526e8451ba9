/** @import { Explanation } from "../core/replies.js" */
/** @import { Context, View } from "./registry.js" */
import { run } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { counted, entries, number } from "../core/format.js";
import { readPattern } from "../core/pattern.js";
import { go, link } from "../core/route.js";
import { field, input } from "../parts/forms.js";
import { searchBar } from "../parts/search-bar.js";
import { card, entryLink, loading } from "../parts/widgets.js";

const OBSTACLES = new Map([
  ["delayed", "delayed"],
  ["claimed", "held by someone else"],
  ["dead", "dead, until retried"],
  ["moving", "on the way to another space"],
  ["needs", "blocked until other entries are done"],
  ["limit", "held back by a limit"],
  ["lane", "behind another entry in a lane"],
  ["routed", "addressed to another caller"],
]);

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
    const key = input(params.get("key"), { name: "key", placeholder: "any" });
    const caller = input(params.get("as"), { name: "as", class: "mono", placeholder: "device=front" });
    const search = searchBar(
      params,
      "Explain",
      (typed) => go(link(space, "explain", { ...typed, key: key.value, as: caller.value.trim() })),
      field("Key", key),
      field("Caller", caller),
    );
    const area = h("div", { class: "stack" }, loading());
    context.keepFresh(area, 3000, async () => {
      const identity = params.get("as");
      const question = {
        type: params.get("type") ?? "*",
        pattern: readPattern(params.get("pattern") ?? ""),
        key: params.get("key"),
        as: identity ? readPattern(identity) : undefined,
      };
      show(area, answer(context, await run(space, "explain", question, signal)));
    });
    return [search, area];
  },
};

/** @param {Context} context @param {Explanation} explanation */
function answer({ space, params }, explanation) {
  const { matches, available, blocked = {}, nearest = [], search = [], similar_types: similar = [] } = explanation;
  const asked = Object.fromEntries(params);
  const verdict =
    matches === 0
      ? "Nothing matches."
      : `${counted(matches, "entry matches", "entries match")}, and ${available ? number(available) : "none"} could be taken now.`;
  const obstacles = Object.entries(blocked).flatMap(([reason, count]) =>
    count ? h("li", {}, `${counted(count, "is", "are")} ${OBSTACLES.get(reason) ?? reason}.`) : [],
  );
  const suggestions = similar.map((type) => [" ", h("a", { href: link(space, "explain", { ...asked, type }) }, type)]);
  const misses = nearest.map((miss) =>
    h(
      "li",
      {},
      h("div", {}, entryLink(space, miss), " ", h("b", {}, miss.type)),
      miss.reasons.map((reason) => h("div", { class: "reason" }, reason)),
    ),
  );
  const methods = search
    .slice(0, 50)
    .map(({ type, method, field }) =>
      h("li", {}, h("b", {}, type), method === "index" ? ` by its index on ${field}` : " by a scan"),
    );
  const list = matches > 0 && h("a", { href: link(space, "entries", { ...asked, as: null }) }, "List them");
  return [
    card(
      "Verdict",
      list,
      h(
        "div",
        { class: "body" },
        h("p", { class: "verdict" }, verdict),
        obstacles.length > 0 && h("ul", {}, obstacles),
        matches === 0 && search.length === 0 && h("p", {}, "The space has no entry of that type."),
        similar.length > 0 && h("p", {}, "Similar types:", suggestions),
      ),
    ),
    misses.length > 0 && card("Nearest misses", null, h("ul", { class: "findings body" }, misses)),
    methods.length > 0 &&
      card(
        "How it was searched",
        h("span", { class: "muted" }, `${entries(explanation.examined)} examined`),
        h("div", { class: "body" }, h("ul", {}, methods)),
      ),
  ];
}
