/** @import { Child } from "../core/dom.js" */
/** @import { Entry, Tally } from "../core/replies.js" */
/** @import { Context, View } from "./registry.js" */
import { hasCode, run } from "../core/api.js";
import { groups } from "../core/bulk.js";
import { h, show } from "../core/dom.js";
import { counted, number, relative, since, span, whoBriefly } from "../core/format.js";
import { Raw } from "../core/json.js";
import { go, link, remember } from "../core/route.js";
import { field, input } from "../parts/forms.js";
import { caption, duration, lastLine, progressBar, STAGES } from "../parts/jobs.js";
import { keepSearching, readTemplate, searchBar } from "../parts/search-bar.js";
import { empty, jsonLine, loading, problem } from "../parts/widgets.js";

const CARDS = { alone: 12, inLane: 4 };
const MOST_LANES = 50;
const MOST_NAMED_TYPES = 200;
/** These entries only say that somebody is there, and have a view of their own. */
const PRESENCE = ["worker", "agent"];
const FIELDS = "board-fields";
const NO_RECORDS = "A job stays here if it is written with a record_ttl.";

/** @typedef {{type: string, pattern: Raw, key?: string}} Template */
/** @typedef {{key: string, value: Raw | undefined, tally: Tally, total: number}} Lane */
/** @typedef {{entries: Entry[], next?: string | null}} Page */

/** @type {View} */
export const board = {
  name: "board",
  title: "Board",
  about: "Every job, by where it has got to.",
  group: "Jobs",
  key: "b",
  icon: "M4 4h4v16H4zM10 4h4v10h-4zM16 4h4v13h-4z",
  render(context) {
    const { space, params } = context;
    const key = input(params.get("key"), { name: "key", placeholder: "any" });
    const by = input(params.get("by"), { name: "by", list: FIELDS, placeholder: "type, or a field" });
    const search = (/** @type {object} */ typed) =>
      go(link(space, "board", { ...typed, key: key.value, by: by.value.trim() }));
    const bar = searchBar(params, "Show", search, field("Key", key), field("Group by", by));
    const fields = h("datalist", { id: FIELDS });
    try {
      const template = { ...readTemplate(params), key: params.get("key") ?? undefined };
      return [bar, ...liveBoard(context, bar, template, fields), fields];
    } catch (error) {
      return [bar, problem(error)];
    }
  },
};

/**
 * Cards and counts are fetched apart, since a count may have to look at every entry.
 * @param {Context} context @param {HTMLFormElement} bar @param {Template} template @param {Element} fields
 */
function liveBoard(context, bar, template, fields) {
  const { space, params, signal } = context;
  const by = params.get("by")?.replace(/^(?!type$)(data\.)?/, "data.");
  const [area, countFault] = [h("div", { class: "board" }, loading()), h("div")];
  // No pattern can name one place in arrays of any length, so such groups have only their counts.
  const isPositional = /\.\d+(\.|$)|\[/.test(by ?? "");
  let open = params.get("lane") ?? undefined;
  /** @type {Lane[] | undefined} */
  let lanes;
  /** @type {{of: string | undefined, pages: Page[]} | undefined} */
  let cards;

  const openLane = () => (open === undefined ? lanes?.[0] : lanes?.find(({ key }) => key === open));
  /** @param {Lane} lane */
  const toggle = (lane) => {
    open = lane === openLane() ? "none" : lane.key;
    remember({ lane: open });
    draw();
    context.changed();
  };
  const draw = () => {
    if (!by) return cards && show(area, heads(lanes?.[0]?.tally, cards.pages), columns(space, template, cards.pages));
    if (!lanes) return;
    const rows = lanes.slice(0, MOST_LANES).map((lane) => {
      const within = narrow(template, by, lane.value);
      const isOpen = !isPositional && lane === openLane();
      const content = isOpen && (cards?.of === lane.key ? columns(space, within, cards.pages) : loading());
      return h(
        "section",
        { class: "lane", "data-key": lane.key },
        laneHead(space, isPositional ? undefined : within, lane, isOpen, toggle),
        content,
      );
    });
    const more = `These are the ${MOST_LANES} largest of ${number(lanes.length)} groups.`;
    const none = lanes.length === 0 && empty("Nothing matches", "Try a wider type or pattern.");
    show(area, heads(sum(lanes)), rows, none, lanes.length > MOST_LANES && h("p", { class: "muted" }, more));
  };
  const fetchCards = async () => {
    const lane = by ? openLane() : undefined;
    if (by && (!lane || isPositional)) return;
    const within = by ? narrow(template, by, lane?.value) : template;
    const pages = await byStage(context, within, (stage) => {
      const order = ["done", "dead"].includes(stage.state) ? "newest" : undefined;
      return run(space, "list", { ...stage, order, limit: by ? CARDS.inLane : CARDS.alone }, signal);
    }).catch((error) => {
      // The next count must not draw the old cards over the error.
      cards = undefined;
      throw error;
    });
    cards = { of: lane?.key, pages };
    const names = pages.flatMap(({ entries }) => entries.flatMap(({ data }) => [...data.members().keys()]));
    const options = [...new Set(["type", ...names.sort()])].map((value) => h("option", { value }));
    if (options.length !== fields.children.length) show(fields, options);
    draw();
  };
  let fetching = Promise.resolve();
  keepSearching(context, bar, area, 1000, () => {
    fetching = fetchCards();
    return fetching;
  });
  keepSearching(context, bar, countFault, 1000, async () => {
    // The cards go first, and if they are refused, one notice is enough.
    const hasCards = await fetching.then(
      () => true,
      () => false,
    );
    if (!hasCards) return;
    const isFirst = !lanes;
    lanes = await countLanes(context, template, by).catch((error) => {
      lanes = undefined;
      if (by && !hasCode(error, "UNREACHABLE") && !hasCode(error, "TRYAGAIN")) show(area);
      if (!hasCode(error, "LIMIT")) throw error;
      throw new Error(
        `Group by: ${params.get("by")} has too many values. Choose another field, or narrow the pattern.`,
      );
    });
    show(countFault);
    // The largest group is open at first, and stays so when another overtakes it.
    open ??= lanes[0]?.key;
    draw();
    if (by && isFirst) await fetchCards();
  });
  return [countFault, area];
}

/**
 * Asks one question for each column.
 * @template T @param {Context} context @param {Template} template @param {(stage: Template & {state: string}) => Promise<T>} ask
 */
function byStage({ space, signal }, template, ask) {
  const readyJobs = async () => {
    const types = (await groups(space, { type: "*", state: "ready", by: "type" }, signal)).map(
      ({ value }) => value?.plain,
    );
    const jobs = types.filter((type) => !PRESENCE.includes(type ?? ""));
    if (jobs.length === types.length || jobs.length > MOST_NAMED_TYPES) return ask({ ...template, state: "ready" });
    const only = jobs.length > 0 ? { type: jobs.map((type) => `=${type}`).join(",") } : { ids: [] };
    return ask({ ...template, ...only, state: "ready" });
  };
  const each = (/** @type {string} */ state) =>
    state === "ready" && template.type === "*" ? readyJobs() : ask({ ...template, state });
  return Promise.all(STAGES.map(each));
}

/** Without `by`, there is one lane. @param {Context} context @param {Template} template @param {string | undefined} by */
async function countLanes(context, template, by) {
  const { space, signal } = context;
  const counts = await byStage(context, template, (stage) => groups(space, { ...stage, by: by ?? "state" }, signal));
  /** @type {Map<string, Lane>} */
  const lanes = new Map();
  for (const [at, state] of STAGES.entries()) {
    for (const { value, count } of counts[at] ?? []) {
      const key = (by && value?.text) || "missing";
      const lane = lanes.get(key) ?? { key, value, tally: {}, total: 0 };
      lanes.set(key, { ...lane, tally: { ...lane.tally, [state]: count }, total: lane.total + count });
    }
  }
  // The largest are chosen, and then shown by name, so that they keep their places.
  const largest = [...lanes.values()].sort((a, b) => b.total - a.total);
  const shown = largest.splice(0, MOST_LANES).sort(byName);
  return [...shown, ...largest];
}

/** @param {Lane} a @param {Lane} b */
function byName(a, b) {
  return Number(!a.value) - Number(!b.value) || a.key.localeCompare(b.key, "en", { numeric: true });
}

/** @param {Lane[]} lanes @returns {Tally} */
function sum(lanes) {
  return Object.fromEntries(
    STAGES.map((state) => [state, lanes.reduce((all, { tally }) => all + (tally[state] ?? 0), 0)]),
  );
}

/** @param {Template} template @param {string} by @param {Raw | undefined} value @returns {Template} */
function narrow(template, by, value) {
  if (by === "type") return { ...template, type: `=${value?.plain}` };
  const path = by.split(".").slice(1);
  /** @type {(inner: unknown, name: string) => unknown} */
  const wrap = (inner, name) => ({ [name.replace(/^\$/, "$$$$")]: inner });
  const test = value ? path.reduceRight(wrap, { $eq: value }) : { $not: path.reduceRight(wrap, {}) };
  return { ...template, pattern: Raw.of(template.pattern.text === "{}" ? test : { $and: [template.pattern, test] }) };
}

/** @param {string} space @param {Template} template @param {string} state */
function entriesLink(space, { type, pattern, key }, state) {
  return link(space, "entries", {
    type: type === "*" ? "" : type,
    pattern: pattern.text === "{}" ? "" : pattern.text,
    key,
    state,
  });
}

/** A column that is shown whole is counted by its cards, so that the two agree. @param {Tally | undefined} tally @param {Page[]} pages */
function heads(tally, pages = []) {
  const cells = STAGES.map((state, at) => {
    const page = pages[at];
    const count =
      page && !page.next ? page.entries.length : tally && Math.max(tally[state] ?? 0, page?.entries.length ?? 0);
    return h("h2", { "data-tone": state }, h("span", {}, state), h("b", {}, count === undefined ? "…" : number(count)));
  });
  return h("div", { class: "stages heads" }, cells);
}

/** @param {string} space @param {Template | undefined} within @param {Lane} lane @param {boolean} isOpen @param {(lane: Lane) => void} toggle */
function laneHead(space, within, lane, isOpen, toggle) {
  const name = lane.value ? lane.value.plain.slice(0, 200) || '""' : h("i", {}, "without the field");
  const opener = h("button", { type: "button", "aria-expanded": String(isOpen), onclick: () => toggle(lane) }, name);
  const cells = STAGES.map((state) => {
    const count = lane.tally[state];
    const target = { href: within && entriesLink(space, within, state), "data-tone": state, title: state };
    return count ? h("a", target, number(count)) : h("span", {}, "–");
  });
  return [h("h3", {}, within ? opener : name), h("div", { class: "stages counts" }, cells)];
}

/** @param {string} space @param {Template} template @param {Page[]} pages */
function columns(space, template, pages) {
  const all = STAGES.map((state, at) => {
    const { entries = [], next } = pages[at] ?? {};
    const seeAll = { class: next ? "more" : "more narrow", href: entriesLink(space, template, state) };
    return h(
      "section",
      { class: "column", "data-tone": state, "aria-label": state },
      h("h4", {}, state),
      entries.map((entry) => jobCard(space, entry)),
      entries.length > 0 ? h("a", seeAll, "See all") : h("small", {}, state === "done" ? NO_RECORDS : "None"),
    );
  });
  return h("div", { class: "stages columns" }, all);
}

/** @param {string} space @param {Entry} entry */
function jobCard(space, entry) {
  const { id, type, key, data, progress, state } = entry;
  return h(
    "a",
    { class: "job", "data-key": id, href: link(space, "entry", { id }), title: `${type} ${id}` },
    h("b", {}, type),
    h("p", {}, key ?? entry.graph ?? (caption({ data: JSON.parse(data.text) }) || jsonLine(data))),
    state === "claimed" && progress && progressBar(JSON.parse(progress.text)),
    h("footer", {}, h("span", {}, standing(entry))),
  );
}

/** @param {Entry} entry @returns {Child} */
function standing({ state, needs = [], attempts = 0, holder, error, ...times }) {
  const { ready_at: ready, written_at: written, started_at: started, finished_at: finished = "" } = times;
  if (state === "blocked") return counted(needs.length, "need");
  if (state === "delayed") return `${attempts > 0 ? "retries" : "due"} ${relative(ready ?? written)}`;
  if (state === "ready") return `for ${span(since(ready ?? written))}`;
  if (state === "claimed") return holder?.instance ?? (whoBriefly(holder) || `attempt ${attempts}`);
  if (state === "done")
    return started ? `took ${duration(Date.parse(finished) - Date.parse(started))}` : relative(finished);
  return h("span", { class: "failure", title: lastLine(error) }, lastLine(error) || counted(attempts, "attempt"));
}
