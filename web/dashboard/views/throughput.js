/** @import { Histogram, Stats, Timing } from "../core/replies.js" */
/** @import { Column } from "../parts/widgets.js" */
/** @import { View } from "./registry.js" */
import { hasCode } from "../core/api.js";
import { h, show, svg } from "../core/dom.js";
import { brief, number } from "../core/format.js";
import { coversType } from "../core/pattern.js";
import { go, link } from "../core/route.js";
import { roundUp, timeChart } from "../parts/chart.js";
import { field, form, input, TYPE_NAMES } from "../parts/forms.js";
import { duration } from "../parts/jobs.js";
import { card, empty, loading, problem, table } from "../parts/widgets.js";

const MOST_LINES = 6;
const MOST_ROWS = 100;
/** Each point covers this many samples, since a slow job finishes only now and then. */
const WINDOW = 10;

/** @type {View} */
export const throughput = {
  name: "throughput",
  title: "Throughput",
  about: "How many jobs finish, how long they have waited, and how long they run.",
  group: "Jobs",
  key: "h",
  icon: "M5 20v-7m5 7V8m5 12v-9m5 9V4",
  render({ space, params, monitor, signal }) {
    const types = params.get("type") ?? "*";
    const type = input(params.get("type"), {
      name: "type",
      list: TYPE_NAMES,
      placeholder: "any",
      "aria-keyshortcuts": "/",
    });
    const narrow = () => go(link(space, "throughput", { type: type.value.trim() }));
    const rate = timeChart("Jobs finished a second", brief);
    const waiting = timeChart("Mean time waiting", duration, roundUpTime);
    const running = timeChart("Mean time running", duration, roundUpTime);
    const charts = h("div", { class: "charts by-type", hidden: true }, rate.element, waiting.element, running.element);
    const area = h("div", {}, loading());
    /** A type keeps its colour for as long as the view is open. @type {string[]} */
    const charted = [];

    monitor.watch(signal, () => {
      const { samples, latest, error } = monitor;
      if (error && !hasCode(error, "UNREACHABLE")) return show(area, problem(error));
      if (!latest) return;
      const timings = (latest.timings ?? []).filter((own) => coversType(types, own.type));
      charts.hidden = timings.length === 0;
      if (charts.hidden) {
        const notice = empty("Nothing has been taken or claimed", "The server measures each type from its own start.");
        return show(area, h("section", { class: "card" }, notice));
      }
      timings.sort((a, b) => b.waiting.count - a.waiting.count);
      const fresh = timings.map((own) => own.type).filter((name) => !charted.includes(name));
      charted.push(...fresh.slice(0, MOST_LINES - charted.length));
      const times = samples.map(({ now }) => Date.parse(now));
      /** @param {(type: string) => number[]} valuesOf */
      const series = (valuesOf) => charted.map((name, at) => ({ name, tone: `series-${at}`, values: valuesOf(name) }));
      rate.update(
        times,
        series((name) => ratios(samples.map((stats, at) => [finished(stats, name), (times[at] ?? 0) / 1000]))),
      );
      waiting.update(
        times,
        series((name) => ratios(samples.map((stats) => totals(stats, name, "waiting")))),
      );
      running.update(
        times,
        series((name) => ratios(samples.map((stats) => totals(stats, name, "running")))),
      );
      const rows = timings.slice(0, MOST_ROWS).sort((a, b) => (a.type < b.type ? -1 : 1));
      const note = h("span", { class: "muted" }, "since the server started");
      show(
        area,
        card(
          "By type",
          note,
          table(columns(space, latest), rows, (own) => own.type),
        ),
      );
    });
    return [
      form({ class: "search", role: "search" }, narrow, field("Type", type), h("button", { class: "primary" }, "Show")),
      charts,
      area,
    ];
  },
};

/** @param {number} peak */
function roundUpTime(peak) {
  const unit = [3_600_000, 60_000].find((length) => peak > length) ?? 1;
  return roundUp(peak / unit) * unit;
}

/** @param {Stats} stats @param {string} type */
function eventsOf(stats, type) {
  return stats.events_by_type.find((own) => own.type === type)?.events ?? {};
}

/** @param {Stats} stats @param {string} type */
function finished(stats, type) {
  const { acked = 0, taken = 0 } = eventsOf(stats, type);
  return acked + taken;
}

/** @param {Stats} stats @param {string} type @param {"waiting" | "running"} part @returns {[number, number]} */
function totals({ timings = [] }, type, part) {
  const { sum_ms: sum = 0, count = 0 } = timings.find((own) => own.type === type)?.[part] ?? {};
  return [sum, count];
}

/**
 * How much one running total has grown for each unit of another. Where neither has, it is not a number.
 * @param {[number, number][]} pairs
 */
function ratios(pairs) {
  return pairs.map(([above, below], at) => {
    const [aboveBefore, belowBefore] = pairs[Math.max(0, at - WINDOW)] ?? [above, below];
    // The totals start again when the server does.
    return above < aboveBefore || below <= belowBefore ? Number.NaN : (above - aboveBefore) / (below - belowBefore);
  });
}

/** The server counts in buckets, so this is a bound. @param {Histogram} histogram @param {number} share */
function quantile({ count, buckets }, share) {
  const bucket = buckets.find((own) => own.count >= share * count);
  return bucket ? `≤ ${duration(bucket.up_to_ms)}` : `> ${duration(buckets.at(-1)?.up_to_ms ?? 0)}`;
}

/** @param {Histogram} histogram @param {string} tone */
function spread({ count, buckets }, tone) {
  const counts = [...buckets.map((own) => own.count), count].map((total, at, all) => total - (all[at - 1] ?? 0));
  const bars = counts.map((own, at) => {
    const height = own > 0 ? 2 + (18 * own) / Math.max(...counts) : 0.5;
    const range = at < buckets.length ? `up to ${duration(buckets[at]?.up_to_ms ?? 0)}` : "longer";
    return svg("rect", { x: 7 * at, y: 20 - height, width: 6, height }, svg("title", {}, `${number(own)} ${range}`));
  });
  return svg(
    "svg",
    { class: "spread", width: 7 * counts.length, height: 20, "data-tone": tone, "aria-hidden": "true" },
    bars,
  );
}

/** @param {string} space @param {Stats} stats @returns {Column<Timing>[]} */
function columns(space, stats) {
  /** @param {"waiting" | "running"} part @param {string} title @param {string} tone @returns {Column<Timing>[]} */
  const of = (part, title, tone) => [
    { title, kind: "number", cell: ({ [part]: own }) => (own.count > 0 ? duration(own.sum_ms / own.count) : "–") },
    { title: "95% of them", kind: "number minor", cell: ({ [part]: own }) => own.count > 0 && quantile(own, 0.95) },
    { title: "Spread", kind: "minor", cell: ({ [part]: own }) => own.count > 0 && spread(own, tone) },
  ];
  return [
    {
      title: "Type",
      kind: "wide",
      cell: ({ type }) => h("a", { href: link(space, "board", { type: `=${type}` }) }, type),
    },
    { title: "Finished", kind: "number", cell: ({ type }) => number(finished(stats, type)) },
    { title: "Died", kind: "number minor", cell: ({ type }) => number(eventsOf(stats, type).dead ?? 0) },
    ...of("waiting", "Mean wait", "ready"),
    ...of("running", "Mean run", "claimed"),
  ];
}
