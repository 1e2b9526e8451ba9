/** @import { Outline } from "../core/bulk.js" */
/** @import { Tally } from "../core/replies.js" */
/** @import { Context, View } from "./registry.js" */
import { hasCode } from "../core/api.js";
import { groups, outlines } from "../core/bulk.js";
import { h, show } from "../core/dom.js";
import { counted } from "../core/format.js";
import { go, link } from "../core/route.js";
import { caption, stateBar, stateCounts } from "../parts/jobs.js";
import { keepSearching, readTemplate, searchBar } from "../parts/search-bar.js";
import { empty, loading, time } from "../parts/widgets.js";

const MOST_FLOWS = 18;
/** Where to look for jobs that have needs. Both ends are tried, since one large flow may fill either. */
const SAMPLES = [
  { state: "dead", order: "newest" },
  { state: "blocked", order: "newest" },
  { state: "blocked", order: "oldest" },
  { state: "claimed", order: "newest" },
  { state: "ready", order: "newest" },
  { state: "done", order: "newest" },
];
const SAMPLE = 150;

/** @typedef {{last: Outline, tally: Tally | undefined}} Flow Its tally is missing if it is too large to count. */

/** @type {View} */
export const flows = {
  name: "flows",
  title: "Flows",
  about: "Jobs that need one another. Those with failures come first.",
  group: "Jobs",
  key: "f",
  icon: "M3 10h5v4H3zM16 4h5v4h-5zM16 16h5v4h-5zM8 12c5 0 3-6 8-6M8 12c5 0 3 6 8 6",
  render(context) {
    const { space, params } = context;
    const area = h("div", { class: "stack" }, loading());
    const bar = searchBar(params, "Find", (typed) => go(link(space, "flows", typed)));
    keepSearching(context, bar, area, 2000, async (asked) => {
      /** @type {Flow[]} */
      const found = [];
      const draw = () =>
        show(
          area,
          h(
            "div",
            { class: "cards" },
            found.map((one) => flowCard(space, one)),
          ),
        );
      for await (const one of findFlows(context, readTemplate(params))) {
        found.push(one);
        if (asked) draw();
      }
      draw();
      const advice = "A job that is written with needs waits for those jobs, and together they are a flow.";
      if (found.length === 0) show(area, h("section", { class: "card" }, empty("No flows", advice)));
    });
    const hint =
      "These are recent flows. To find another, search for any of its jobs that has needs, or open it from a job's page.";
    return [bar, area, h("p", { class: "muted" }, hint)];
  },
};

/** @param {Context} context @param {object} template @returns {AsyncGenerator<Flow>} */
async function* findFlows({ space, signal }, template) {
  const pages = await Promise.all(SAMPLES.map((sample) => outlines(space, { ...template, ...sample }, SAMPLE, signal)));
  let unplaced = pages.flatMap(({ entries }) => entries.filter(({ needs }) => needs?.length));
  for (let count = 0, last = unplaced[0]; last && count < MOST_FLOWS; count++, last = unplaced[0]) {
    const { id, type } = last;
    const whole = { type: "*", state: "all", flow: id };
    try {
      const [states, members] = await Promise.all([
        groups(space, { ...whole, by: "state" }, signal),
        outlines(space, { ...whole, ids: unplaced.map((job) => job.id) }, unplaced.length, signal),
      ]);
      const placed = new Set([id, ...members.entries.map((job) => job.id)]);
      unplaced = unplaced.filter((job) => !placed.has(job.id));
      const tally = Object.fromEntries(states.map(({ value, count }) => [value?.plain, count]));
      yield { last: members.entries.at(-1) ?? last, tally };
    } catch (error) {
      if (!hasCode(error, "LIMIT")) throw error;
      unplaced = unplaced.filter((job) => job.type !== type);
      yield { last, tally: undefined };
    }
  }
}

/** A flow is named for its last job, which is usually what it is for. @param {string} space @param {Flow} flow */
function flowCard(space, { last, tally }) {
  const total = Object.values(tally ?? {}).reduce((/** @type {number} */ sum, count = 0) => sum + count, 0);
  return h(
    "a",
    { class: "card body flow-card", "data-key": last.id, href: link(space, tally ? "flow" : "entry", { id: last.id }) },
    h("h2", {}, last.type, " ", h("span", { class: "muted" }, caption(last))),
    tally && [stateBar(tally), stateCounts(tally)],
    h("small", {}, tally ? counted(total, "job") : "Too large to draw", " · written ", time(last.written_at)),
  );
}
