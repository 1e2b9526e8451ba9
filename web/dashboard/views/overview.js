/** @import { Stats, TypeStats } from "../core/replies.js" */
/** @import { Column } from "../parts/widgets.js" */
/** @import { Context, View } from "./registry.js" */
import { h, show } from "../core/dom.js";
import { brief, bytes, counted, number, span } from "../core/format.js";
import { liveness } from "../core/liveness.js";
import { isSystem } from "../core/pattern.js";
import { ENDINGS, statesToShow } from "../core/replies.js";
import { link, remember } from "../core/route.js";
import { roundUp, sparkline, timeChart } from "../parts/chart.js";
import { card, empty, loading, problem, table } from "../parts/widgets.js";

const MOST_TYPES = 200;
/** A rate is the mean over this many samples, because single seconds make a saw. */
const SMOOTHING = 3;
const RATES = [
  { name: "written", tone: "written", events: ["written"] },
  { name: "done", tone: "acked", events: ["taken", "acked"] },
  { name: "returned", tone: "released", events: ["released"] },
  { name: "dead", tone: "dead", events: ["dead"] },
];

/** @type {View} */
export const overview = {
  name: "overview",
  title: "Overview",
  heading: ({ space }) => space,
  about: "What is in this space, and how fast it moves.",
  group: "Space",
  key: "o",
  icon: "M4 19V5m0 14h16M8 15l3-5 3 3 5-7",
  render(context) {
    const { monitor, params, signal } = context;
    if (context.caller.graphs?.length) {
      const counts = h("a", { href: link(context.space, "entries") }, "The search counts what it may see.");
      return card("Figures", null, empty("None are kept for a token that is bound to some graphs", counts));
    }
    const tiles = h("div", {}, loading());
    const types = h("div");
    const rates = timeChart("Entries a second", brief);
    const depth = timeChart("Depth", brief);
    const age = timeChart("Oldest ready entry", span, roundUpTime);
    const charts = h("div", { class: "charts", hidden: true }, rates.element, depth.element, age.element);
    const focus = h("select", { "aria-label": "Type to chart" });
    let charted = params.get("type") ?? "";
    rates.element.querySelector("header")?.append(focus);

    const draw = () => {
      const { samples, latest, error } = monitor;
      if (error && liveness.isLive) return show(tiles, problem(error));
      if (!latest) return;
      const times = samples.map(({ now }) => Date.parse(now));
      const chosen = samples.map((stats) => usersTypes(stats).filter(({ type }) => !charted || type === charted));
      const states = statesToShow((state) => state === "blocked" && samples.some((stats) => stats.states.blocked));
      const depths = states.map((state) => ({
        name: state,
        tone: state,
        values: samples.map((stats, at) => (charted ? chosen[at]?.[0] : stats)?.states[state] ?? 0),
      }));
      const ages = chosen.map((some, at) =>
        some.reduce((most, type) => Math.max(most, ageOf(type, times[at] ?? 0)), 0),
      );
      rates.update(
        times,
        RATES.map((rate) => ({ ...rate, values: perSecond(samples, rate.events, charted) })),
      );
      depth.update(times, depths);
      age.update(times, [{ name: charted || "any type", tone: "updated", values: ages }]);
      const names = new Set([
        "",
        // Entries that are taken as fast as they come leave a type with events and no entries.
        ...[...usersTypes(latest), ...latest.events_by_type]
          .map(({ type }) => type)
          .filter((type) => !isSystem(type))
          .sort(),
        charted,
      ]);
      show(
        focus,
        [...names].map((name) => h("option", { value: name, "data-key": name }, name || "All types")),
      );
      focus.value = charted;
      charts.hidden = usersTypes(latest).length === 0 && !latest.events.written;
      show(tiles, stateTiles(context, latest));
      show(types, typeTable(context, samples, latest));
    };
    focus.onchange = () => {
      charted = focus.value;
      remember({ type: charted });
      draw();
    };
    monitor.watch(signal, draw);
    return [tiles, charts, types];
  },
};

/** @param {Stats} stats */
function usersTypes({ types }) {
  return types.filter(({ type }) => !isSystem(type));
}

/** @param {TypeStats} type @param {number} now */
function ageOf({ oldest_ready_at: oldest }, now) {
  return oldest ? Math.max(0, now - Date.parse(oldest)) : 0;
}

/** @param {number} peak */
function roundUpTime(peak) {
  const unit = [86_400_000, 3_600_000, 60_000].find((length) => peak > length) ?? 1000;
  return roundUp(peak / unit) * unit;
}

/** @param {Stats[]} samples @param {string[]} kinds @param {string} charted A type, or empty for all. */
function perSecond(samples, kinds, charted) {
  /** @param {Stats} stats */
  const sum = (stats) => {
    const events = (charted ? stats.events_by_type.find(({ type }) => type === charted) : stats)?.events;
    return kinds.reduce((count, kind) => count + (events?.[kind] ?? 0), 0);
  };
  const rates = samples.map((stats, at) => {
    const earlier = samples[Math.max(0, at - SMOOTHING)] ?? stats;
    const seconds = (Date.parse(stats.now) - Date.parse(earlier.now)) / 1000;
    // The totals start again when the server does.
    return seconds > 0 ? Math.max(0, sum(stats) - sum(earlier)) / seconds : 0;
  });
  // The first sample has nothing before it, and a zero there would look like a lull.
  return rates.map((rate, at) => (at === 0 ? (rates[1] ?? 0) : rate));
}

/** @param {Context} context @param {Stats} stats */
function stateTiles({ space }, stats) {
  /** @param {string} label @param {number} count @param {string} href */
  const tile = (label, count, href) =>
    h("a", { class: "card tile", href, "data-tone": label }, h("span", {}, label), h("b", {}, number(count)));
  const states = statesToShow((state) => stats.states[state]);
  const records = ENDINGS.filter((state) => stats.records?.[state]);
  return h(
    "div",
    { class: "tiles" },
    states.map((state) => tile(state, stats.states[state] ?? 0, link(space, "entries", { state }))),
    stats.held_back ? tile("held back", stats.held_back, link(space, "explain", { type: "*" })) : null,
    records.map((state) => tile(state, stats.records?.[state] ?? 0, link(space, "entries", { state }))),
    tile("waiting", stats.waiters, link(space, "callers")),
  );
}

/** @param {Context} context @param {Stats[]} samples @param {Stats} stats */
function typeTable({ space, publicUrl, may }, samples, stats) {
  const all = usersTypes(stats);
  const shown = [...all].sort((a, b) => b.entries - a.entries).slice(0, MOST_TYPES);
  const facts = [bytes(stats.bytes), counted(stats.followers, "follower"), counted(stats.transactions, "transaction")];
  const aside = h("span", { class: "muted" }, facts.join(" · "));
  if (all.length === 0 && !may("write")) return card("Types", aside, empty("This space is empty", null));
  if (all.length === 0) {
    const url = `tupled${location.protocol === "https:" ? "s" : ""}://${location.host}/${space}`;
    // A reverse proxy carries only HTTP.
    const byHttp = `curl ${publicUrl}/v1/spaces/${space}/write -d '{"type":"job.resize","data":{"w":640}}'`;
    const command = h("pre", {}, publicUrl ? byHttp : `tupled write job.resize w=640 --url ${url}`);
    const advice =
      "Press “Write entry”, or run the command below. For a busy space to look at, try tupled serve --demo.";
    return card("Types", aside, empty("This space is empty", advice, command));
  }
  const recent = samples.slice(-60).map(({ types }) => new Map(types.map(({ type, entries }) => [type, entries])));
  /** @param {string} type @param {string} [state] */
  const search = (type, state) => link(space, "entries", { type: `=${type}`, state });
  /** @param {string} state @returns {Column<TypeStats>} */
  const stateColumn = (state) => ({
    title: state,
    kind: state === "delayed" ? "number minor" : "number",
    cell: ({ type, states: { [state]: count } }) =>
      count
        ? h("a", { class: "toned", href: search(type, state), "data-tone": state }, number(count))
        : h("span", { class: "muted" }, "–"),
  });
  /** @type {Column<TypeStats>} */
  const heldBack = {
    title: "Held back",
    kind: "number minor",
    cell: ({ type, held_back: count }) =>
      count ? h("a", { href: link(space, "explain", { type: `=${type}` }) }, number(count)) : null,
  };
  /** @type {Column<TypeStats>[]} */
  const columns = [
    { title: "Type", kind: "wide", cell: ({ type }) => h("a", { href: search(type) }, type) },
    { title: "Last minute", kind: "minor", cell: ({ type }) => sparkline(recent.map((sizes) => sizes.get(type) ?? 0)) },
    ...statesToShow((state) => stats.states[state]).map(stateColumn),
    ...(stats.held_back ? [heldBack] : []),
    {
      title: "Oldest ready",
      kind: "number minor",
      cell: (type) => type.oldest_ready_at && span(ageOf(type, Date.parse(stats.now))),
    },
  ];
  shown.sort((a, b) => (a.type < b.type ? -1 : 1));
  const more =
    all.length > MOST_TYPES &&
    h("footer", {}, `These are the ${MOST_TYPES} largest of ${number(stats.type_count)} types.`);
  return card(
    "Types",
    aside,
    table(columns, shown, ({ type }) => type),
    more,
  );
}
