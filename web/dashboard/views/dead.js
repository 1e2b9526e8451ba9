/** @import { Group } from "../core/bulk.js" */
/** @import { Entry } from "../core/replies.js" */
/** @import { Column } from "../parts/widgets.js" */
/** @import { Context, View } from "./registry.js" */
import { hasCode, run } from "../core/api.js";
import { groups, outlines } from "../core/bulk.js";
import { h, show } from "../core/dom.js";
import { entries, number } from "../core/format.js";
import { go, link, remember } from "../core/route.js";
import { askToPurge, askToRetry } from "../parts/bulk-actions.js";
import { retryButton } from "../parts/entry-actions.js";
import { meter } from "../parts/jobs.js";
import { asTyped, keepSearching, readTemplate, searchBar } from "../parts/search-bar.js";
import { button, empty, entryLink, jsonLine, loading, table, time } from "../parts/widgets.js";

const MOST_GROUPS = 50;
const EXAMPLES = 8;
/** How many entries are grouped when all of them have too many different errors. */
const SAMPLE = 1000;
/** These come back by themselves when the need is retried. */
const FAILED_NEED = "(a need has failed)";

/** @type {View} */
export const dead = {
  name: "dead",
  title: "Dead",
  heading: () => "Dead entries",
  about: "Grouped by the last line of their error, so that one mend is one retry.",
  group: "Jobs",
  key: "d",
  icon: "M12 4 3 20h18zM12 10v4m0 3v.1",
  count: ({ states }) => states.dead ?? 0,
  render(context) {
    const { space, params, signal } = context;
    const area = h("div", { class: "stack" }, loading());
    let open = params.get("cause");
    /** @param {string} cause */
    const toggle = (cause) => {
      open = open === cause ? null : cause;
      remember({ cause: open });
      context.changed();
    };
    const bar = searchBar(params, "Show", (typed) => go(link(space, "dead", typed)));
    keepSearching(context, bar, area, 2000, async () => {
      const template = { ...readTemplate(params), state: "dead" };
      const cause = open;
      const [{ causes, isSample }, examples] = await Promise.all([
        countCauses(context, template),
        cause && run(space, "list", { ...template, cause, order: "newest", limit: EXAMPLES }, signal),
      ]);
      if (causes.length === 0) {
        const notice = empty(
          "Nothing is dead",
          "An entry comes here when its attempts are used up, or one of its needs fails.",
        );
        return show(area, h("section", { class: "card" }, notice));
      }
      const total = causes.reduce((sum, { count }) => sum + count, 0);
      const rows = causes.slice(0, MOST_GROUPS).map(({ value, count }) => {
        const own = value?.plain ?? "";
        const opener = button(own, () => toggle(own), { class: "cause", "aria-expanded": String(own === cause) });
        const head = h(
          "header",
          {},
          h("div", { class: "share" }, h("b", {}, number(count)), meter(count, total, "Share of the dead", "dead")),
          opener,
          h("div", { class: "row" }, groupButtons(context, bar, own)),
        );
        return h(
          "section",
          { class: "card cause-group", "data-key": own },
          head,
          own === cause && examples && latest(context, examples.entries),
        );
      });
      const summary = isSample
        ? `There are too many different errors to count them all. These are among the newest ${entries(total)}.`
        : `${entries(total)}, with ${number(causes.length)} different ${causes.length === 1 ? "error" : "errors"}.`;
      const cut = causes.length > MOST_GROUPS ? ` The ${MOST_GROUPS} most common are shown.` : "";
      const all = h("div", { class: "row" }, groupButtons(context, bar, undefined));
      show(area, h("div", { class: "row apart" }, h("p", { class: "muted" }, summary, cut), all), rows);
    });
    return [bar, area];
  },
};

/** @param {Context} context @param {object} template @returns {Promise<{causes: Group[], isSample: boolean}>} */
async function countCauses({ space, signal }, template) {
  try {
    return { causes: await groups(space, { ...template, by: "cause" }, signal), isSample: false };
  } catch (error) {
    if (!hasCode(error, "LIMIT")) throw error;
    const ids = (await outlines(space, { ...template, order: "newest" }, SAMPLE, signal)).entries.map(({ id }) => id);
    return { causes: await groups(space, { ...template, ids, by: "cause" }, signal), isSample: true };
  }
}

/** @param {Context} context @param {HTMLFormElement} bar @param {string | undefined} cause */
function groupButtons(context, bar, cause) {
  if (!context.may("take")) return null;
  const suffix = cause === undefined ? " all" : "";
  /** @param {typeof askToPurge} ask */
  const onMatches = (ask) => asTyped(bar, (typed) => ask(context, { ...readTemplate(typed), state: "dead", cause }));
  return [
    cause !== FAILED_NEED && button(`Retry${suffix}`, onMatches(askToRetry)),
    button(`Purge${suffix}`, onMatches(askToPurge), { class: "danger" }),
  ];
}

/** @param {Context} context @param {Entry[]} examples Newest first. */
function latest(context, examples) {
  /** @type {Column<Entry>[]} */
  const columns = [
    { title: "Entry", cell: (entry) => entryLink(context.space, entry) },
    { title: "Type", kind: "name", cell: ({ type }) => type },
    { title: "Data", kind: "wide", cell: ({ data }) => jsonLine(data) },
    { title: "Attempts", kind: "number minor", cell: ({ attempts = 0 }) => attempts },
    { title: "Written", kind: "number minor", cell: (entry) => time(entry.written_at) },
    { title: "", kind: "actions", cell: (entry) => retryButton(context, entry) },
  ];
  const error = examples[0]?.error?.trim();
  return [error?.includes("\n") && h("pre", { class: "failure" }, error), table(columns, examples, ({ id }) => id)];
}
