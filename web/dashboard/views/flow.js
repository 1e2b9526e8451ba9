/** @import { Outline } from "../core/bulk.js" */
/** @import { Box, Layout } from "../core/flow-layout.js" */
/** @import { Entry } from "../core/replies.js" */
/** @import { Context, View } from "./registry.js" */
import { run } from "../core/api.js";
import { batches, outlines, retryAll } from "../core/bulk.js";
import { h, show } from "../core/dom.js";
import { layOut } from "../core/flow-layout.js";
import { counted, number, whoBriefly } from "../core/format.js";
import { ENDINGS } from "../core/replies.js";
import { link, remember } from "../core/route.js";
import { deleteButton, retryButton } from "../parts/entry-actions.js";
import { flowGraph } from "../parts/flow-graph.js";
import { openDialog } from "../parts/forms.js";
import { caption, partsOf, progressBar, stateBar, tallyOf } from "../parts/jobs.js";
import { badge, button, card, empty, jsonLine, loading, toast } from "../parts/widgets.js";

const MOST_JOBS = 25_000;
const MOST_LISTED = 100;
const ANY = { type: "*", state: "all" };

/** @type {View} */
export const flow = {
  name: "flow",
  title: "Flow",
  about: "Each job is to the right of those that it needs.",
  under: "flows",
  render(context) {
    const { space, params, signal } = context;
    const [summary, list, detail] = [h("div", {}, loading()), h("div"), h("div")];
    let anchor = params.get("id") ?? "";
    let chosenId = params.get("job") ?? "";
    /** The list beside the graph is of one state, or of one stack. @type {{state?: string, stack?: string}} */
    let listing = {};
    /** @type {Outline[]} */
    let jobs = [];
    /** @type {Layout} */
    let layout = layOut([]);
    let isCut = false;

    /** @param {string} id @param {boolean} bringIntoView */
    const choose = (id, bringIntoView) => {
      chosenId = id;
      remember({ job: id });
      show(detail, card("Job", null, loading()));
      draw(bringIntoView);
      showChosen().catch(context.changed);
    };
    /** @param {Box} box */
    const chooseBox = ({ key, jobs: within }) => {
      if (within.length > 1) listing = { stack: key };
      choose(mostUrgent(within)[0]?.id ?? "", false);
    };
    /** @param {string} state */
    const chooseState = (state) => {
      listing = listing.state === state ? {} : { state };
      choose(jobs.find((job) => job.state === listing.state)?.id ?? chosenId, true);
    };
    const graph = flowGraph(chooseBox, signal);
    const side = h("div", { class: "flow-side" }, detail, list);
    const content = h("div", { class: "stack", hidden: true }, graph.element, side);

    /** @param {boolean} bringIntoView */
    function draw(bringIntoView) {
      content.hidden = jobs.length === 0;
      if (content.hidden) {
        const notice = empty(
          "This flow is not in the space",
          "Its jobs have been removed, or their records have expired.",
        );
        return show(summary, h("section", { class: "card" }, notice));
      }
      show(summary, overall(context, jobs, isCut, listing.state, chooseState));
      graph.update(layout, layout.boxOf.get(chosenId), bringIntoView);
      const stack = layout.boxes.find(({ key }) => key === listing.stack);
      const listed = stack?.jobs ?? jobs.filter(({ state }) => !listing.state || state === listing.state);
      const title = stack?.jobs[0]?.type ?? (listing.state ? `Jobs that are ${listing.state}` : "All jobs");
      const actions = (stack || listing.state) && bulkButtons(context, listed, "these jobs");
      show(
        list,
        card(
          title,
          actions,
          jobList(listed, chosenId, (id) => choose(id, true)),
        ),
      );
    }

    context.keepFresh(summary, 1000, async () => {
      const isFirst = jobs.length === 0;
      let found = await outlines(space, { ...ANY, flow: anchor }, MOST_JOBS, signal);
      // The job that names the flow may be the one that was cancelled.
      for (const ids of found.entries.length === 0 ? batches(jobs.map(({ id }) => id)) : []) {
        const [survivor] = (await outlines(space, { ...ANY, ids }, 1, signal)).entries;
        if (!survivor) continue;
        anchor = survivor.id;
        remember({ id: anchor });
        found = await outlines(space, { ...ANY, flow: anchor }, MOST_JOBS, signal);
        break;
      }
      [jobs, isCut, layout] = [found.entries, found.hasMore, layOut(found.entries)];
      if (chosenId || jobs.length === 0) draw(isFirst);
      else choose(mostUrgent(jobs)[0]?.id ?? "", true);
    });
    async function showChosen() {
      const id = chosenId;
      if (!id) return;
      const [entry] = (await run(space, "list", { ...ANY, id }, signal)).entries;
      const gone = card("Job", null, empty(`${id} is not in the space`, "Choose another job."));
      if (id === chosenId) show(detail, entry ? jobCard(context, entry) : gone);
    }
    context.keepFresh(detail, 1000, showChosen);
    return h("div", { class: "stack" }, summary, content);
  },
};

/** Failures come first, and before them the ones that are their cause. @param {Outline[]} jobs */
function mostUrgent(jobs) {
  const order = ["dead", "claimed", "ready", "delayed", "blocked"].reverse();
  /** @param {Outline} job */
  const urgency = ({ state, attempts }) => 2 * order.indexOf(state) + Number(Boolean(attempts));
  return [...jobs].sort((a, b) => urgency(b) - urgency(a));
}

/**
 * @param {Context} context @param {Outline[]} jobs @param {boolean} isCut @param {string | undefined} listed
 * @param {(state: string) => void} choose
 */
function overall(context, jobs, isCut, listed, choose) {
  const tally = tallyOf(jobs);
  const chips = partsOf(tally).map(([state, count]) => {
    const looks = { class: "chip", "data-key": state, "data-tone": state, "aria-pressed": String(state === listed) };
    return button(`${number(count)} ${state}`, () => choose(state), looks);
  });
  const note = isCut && h("p", { class: "muted" }, "The flow is larger than this. These are its oldest jobs.");
  const body = h("div", { class: "body" }, stateBar(tally), h("div", { class: "chips" }, chips), note);
  const last = jobs.at(-1);
  const title = [
    last?.type,
    " ",
    h("small", {}, [last && caption(last), counted(jobs.length, "job")].filter(Boolean).join(" · ")),
  ];
  return card(title, bulkButtons(context, jobs, isCut ? "the jobs shown" : "this flow"), body);
}

/** Each acts on the ids that were on show when it was pressed. @param {Context} context @param {Outline[]} jobs @param {string} what */
function bulkButtons({ space, may, changed }, jobs, what) {
  const unfinished = jobs.filter(({ state }) => !ENDINGS.includes(state) && state !== "moving");
  const dead = unfinished.filter(({ state }) => state === "dead");
  /** @param {"retry" | "purge"} op @param {Outline[]} some @param {string} effect */
  const ask = (op, some, effect) => {
    const [action, past] = op === "retry" ? ["Retry", "Retried"] : ["Cancel", "Cancelled"];
    const submit = async () => {
      const all = batches(some.map(({ id }) => id)).map((ids) => ({ type: "*", ids }));
      let total = 0;
      if (op === "retry") total = await retryAll(space, all);
      // Dependants are cancelled before their needs, or they would die first.
      else for (const selection of all.reverse()) total += (await run(space, op, selection)).count;
      toast(`${past} ${counted(total, "job")}.`);
      changed();
    };
    const title = `${action} ${counted(some.length, "job")}?`;
    openDialog({ title, action: `${action} jobs`, danger: op === "purge", submit }, h("p", {}, effect));
  };
  const retry = () => ask("retry", dead, `What is dead in ${what} starts again, each job when its needs are done.`);
  const cancel = () =>
    ask(
      "purge",
      unfinished,
      `What has not finished in ${what} is removed, even if it is running. Jobs that need it die.`,
    );
  if (!may("take")) return null;
  return [
    dead.length > 0 && button(`Retry ${number(dead.length)} dead`, retry, { "data-key": "retry" }),
    unfinished.length > 0 &&
      button(`Cancel ${number(unfinished.length)} unfinished`, cancel, { class: "danger", "data-key": "cancel" }),
  ];
}

/** @param {Outline[]} jobs @param {string} chosenId @param {(id: string) => void} choose */
function jobList(jobs, chosenId, choose) {
  const rows = mostUrgent(jobs)
    .slice(0, MOST_LISTED)
    .map((job) => {
      const { id, type, state } = job;
      const control = {
        type: "button",
        "data-key": id,
        "aria-pressed": String(id === chosenId),
        onclick: () => choose(id),
      };
      return h("button", control, badge(state), h("span", {}, h("b", {}, type), " ", caption(job)), h("code", {}, id));
    });
  const more = jobs.length > MOST_LISTED && h("footer", {}, `And ${number(jobs.length - MOST_LISTED)} more.`);
  return [h("div", { class: "job-list" }, rows), more];
}

/** @param {Context} context @param {Entry} entry */
function jobCard(context, entry) {
  const { id, type, state, data, holder, progress, result, error } = entry;
  const title = h("a", { href: link(context.space, "entry", { id }) }, `${type} ${id}`);
  const actions = !ENDINGS.includes(state) && [retryButton(context, entry), deleteButton(context, entry)];
  const body = h(
    "div",
    { class: "body" },
    h("div", { class: "row" }, badge(state), state === "claimed" && whoBriefly(holder)),
    state === "claimed" && progress && (progressBar(JSON.parse(progress.text)) || h("p", {}, jsonLine(progress))),
    h("p", {}, jsonLine(data)),
    result && h("p", {}, "Result: ", jsonLine(result)),
  );
  return card(title, actions, body, error && state !== "done" && h("pre", { class: "failure" }, error));
}
