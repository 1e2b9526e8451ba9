/** @import { Outline } from "../core/bulk.js" */
/** @import { Context, View } from "./registry.js" */
import { hasCode } from "../core/api.js";
import { outlines } from "../core/bulk.js";
import { h, show } from "../core/dom.js";
import { counted, number, since, span, whoBriefly } from "../core/format.js";
import { coversType } from "../core/pattern.js";
import { link, remember } from "../core/route.js";
import { field, input } from "../parts/forms.js";
import { caption, progressBar } from "../parts/jobs.js";
import { empty, loading } from "../parts/widgets.js";

const MOST_LISTED = 2000;
const MOST_CLAIMS = 3000;
const MOST_CARDS = 60;
const MOST_HELD = 5;

/**
 * @typedef {object} Member Somebody who is present, or holds something.
 * @property {string} kind
 * @property {string} name
 * @property {string} instance What its claims have as their holder's.
 * @property {Record<string, unknown>} about
 * @property {string[]} tasks
 * @property {Outline[]} holds
 * @property {string} [id]
 */

const KINDS = [
  ["worker", "Workers"],
  ["agent", "Agents"],
  ["other", "Other holders"],
];

/** @type {View} */
export const workers = {
  name: "workers",
  title: "Workers",
  heading: () => "Workers and agents",
  about: "Who is at work, and what each one holds.",
  group: "Jobs",
  key: "a",
  icon: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.1M8 17h.1",
  count: ({ types }) =>
    types.reduce((sum, { type, entries }) => sum + (type === "worker" || type === "agent" ? entries : 0), 0),
  render(context) {
    const { space, params, signal } = context;
    const area = h("div", { class: "stack" }, loading());
    const filter = input(params.get("find"), {
      type: "search",
      "aria-keyshortcuts": "/",
      placeholder: "a name, host or task",
    });
    let draw = () => {};
    filter.oninput = () => {
      remember({ find: filter.value });
      draw();
    };
    context.keepFresh(area, 1000, async () => {
      const [present, claims] = await Promise.all([
        outlines(space, { type: "=worker,=agent" }, MOST_LISTED, signal).catch((error) => {
          // A token for some types of job still sees who holds those.
          if (!hasCode(error, "NOPERM")) throw error;
          return { entries: [], hasMore: false };
        }),
        outlines(space, { type: "*", state: "claimed" }, MOST_CLAIMS, signal),
      ]);
      const members = assign(present.entries, claims.entries);
      const cuts = [
        present.hasMore && `the first ${number(MOST_LISTED)} workers and agents`,
        claims.hasMore && `the oldest ${number(MOST_CLAIMS)} claimed entries`,
      ].filter(Boolean);
      const note = cuts.length > 0 && h("p", { class: "muted" }, `This page covers only ${cuts.join(" and ")}.`);
      draw = () => show(area, note, sections(context, members, filter.value.trim().toLowerCase()));
      draw();
    });
    return [field("Find", filter), area];
  },
};

/** Anybody may write a `worker`, with any data. @param {unknown[]} values */
function texts(values) {
  return values.filter((value) => typeof value === "string");
}

/** @param {Outline[]} present @param {Outline[]} claims */
function assign(present, claims) {
  /** @type {Map<string, Member[]>} */
  const byInstance = new Map();
  /** @param {Member} member */
  const add = (member) => {
    byInstance.set(member.instance, [...(byInstance.get(member.instance) ?? []), member]);
    return member;
  };
  for (const { id, type, key = id, data, from } of present) {
    const about = Object(data);
    // A process's later workers have a number after its name.
    const instance = String(from?.instance ?? (type === "worker" ? key.replace(/(:\d+):\d+$/, "$1") : key));
    add({ kind: type, name: key, instance, about, tasks: texts([about.tasks].flat()), holds: [], id });
  }
  for (const claim of claims) {
    const instance = String(claim.holder?.instance ?? whoBriefly(claim.holder));
    const name = whoBriefly(claim.holder) || "unnamed";
    const known = byInstance.get(instance) ?? [add({ kind: "other", name, instance, about: {}, tasks: [], holds: [] })];
    (known.find(({ tasks }) => coversType(tasks.join(","), claim.type)) ?? known[0])?.holds.push(claim);
  }
  return [...byInstance.values()].flat().sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** @param {Context} context @param {Member[]} members @param {string} wanted */
function sections({ space }, members, wanted) {
  const found = members.filter(({ name, about, tasks }) =>
    texts([name, about.host, ...tasks])
      .join(" ")
      .toLowerCase()
      .includes(wanted),
  );
  if (found.length === 0) {
    const advice = "The libraries' workers and connected agents appear here, and so does anyone who holds a claim.";
    return h("section", { class: "card" }, empty(wanted ? "Nobody matches" : "Nobody is at work", advice));
  }
  return KINDS.map(([kind, title]) => {
    const some = found.filter((member) => member.kind === kind);
    const busy = some.filter(({ holds }) => holds.length > 0).length;
    const cut = some.length > MOST_CARDS ? `; the first ${MOST_CARDS} are shown` : "";
    const heading = h("h2", {}, title, " ", h("small", {}, `${number(busy)} of ${number(some.length)} busy${cut}`));
    const cards = h(
      "div",
      { class: "cards" },
      some.slice(0, MOST_CARDS).map((member) => memberCard(space, member)),
    );
    return some.length > 0 && h("section", { class: "stack", "data-key": kind, "aria-label": title }, heading, cards);
  });
}

/** @param {string} space @param {Member} member */
function memberCard(space, { name, about, tasks, holds, id }) {
  const { capacity, done, failed, started_at: started } = about;
  const facts = [
    ...texts([about.language, about.app, about.transport]),
    typeof started === "string" && Date.parse(started) > 0 && `up ${span(since(started))}`,
    typeof done === "number" && `${number(done)} done`,
    typeof failed === "number" && `${number(failed)} failed`,
  ].filter(Boolean);
  const load =
    typeof capacity === "number" ? `${number(holds.length)} of ${number(capacity)}` : counted(holds.length, "claim");
  const state = h(
    "span",
    { class: "badge", "data-tone": holds.length > 0 ? "claimed" : "idle" },
    holds.length > 0 ? load : "idle",
  );
  return h(
    "article",
    { class: "card body member", "data-key": id ?? name, "aria-label": name },
    h(
      "div",
      { class: "row apart" },
      h("h3", {}, id ? h("a", { href: link(space, "entry", { id }) }, name) : name),
      state,
    ),
    h(
      "small",
      {},
      [tasks.slice(0, 6).join(", ") + (tasks.length > 6 ? ", …" : ""), ...facts].filter(Boolean).join(" · "),
    ),
    holds.slice(0, MOST_HELD).map((job) => held(space, job)),
    holds.length > MOST_HELD && h("small", {}, `And ${number(holds.length - MOST_HELD)} more.`),
  );
}

/** @param {string} space @param {Outline} job */
function held(space, job) {
  const { id, type, progress, started_at: started } = job;
  const note = typeof progress === "string" ? progress : JSON.stringify(progress);
  return h(
    "a",
    { class: "job", "data-key": id, "data-tone": "claimed", href: link(space, "entry", { id }) },
    h("div", {}, h("b", {}, type), " ", caption(job)),
    progressBar(progress),
    h(
      "footer",
      {},
      h(
        "span",
        {},
        [started && span(since(started)), !progressBar(progress) && note?.slice(0, 200)].filter(Boolean).join(" · "),
      ),
      h("code", {}, id),
    ),
  );
}
