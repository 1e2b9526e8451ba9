/** @import { Child } from "../core/dom.js" */
/** @import { Entry } from "../core/replies.js" */
/** @import { Context, View } from "./registry.js" */
import { hasCode, run } from "../core/api.js";
import { hasFlow } from "../core/bulk.js";
import { h, show } from "../core/dom.js";
import { who } from "../core/format.js";
import { ENDINGS } from "../core/replies.js";
import { link } from "../core/route.js";
import { diagnose } from "../parts/diagnosis.js";
import { deleteButton, retryButton, takeButton } from "../parts/entry-actions.js";
import { openEditor, openResubmitter, openWriter } from "../parts/entry-editor.js";
import { attemptsCard, bodyCard, needsCard, waitsFor } from "../parts/job-details.js";
import { progressBar } from "../parts/jobs.js";
import { badge, button, card, copy, empty, errorText, jsonBlock, loading, problem, time } from "../parts/widgets.js";

const MOST_NEEDS = 20;

/** @typedef {{why: Child[], needs: Entry[], isInFlow: boolean}} Surroundings What other entries and callers mean for one. */

/** @type {View} */
export const entry = {
  name: "entry",
  title: "Entry",
  heading: ({ params }) => `Entry ${params.get("id") ?? ""}`,
  under: "entries",
  render(context) {
    const { space, params, signal } = context;
    const area = h("div", { class: "stack" }, loading());
    /** @type {Entry | undefined} */
    let lastSeen;
    /** @type {Surroundings} */
    let around = { why: [], needs: [], isInFlow: false };
    context.keepFresh(area, 1000, async () => {
      const before = lastSeen;
      try {
        lastSeen = await run(space, "show", { id: params.get("id") }, signal);
      } catch (error) {
        if (!hasCode(error, "NOTFOUND")) throw error;
        return show(area, gone(context, lastSeen));
      }
      // It does not wait for the slower questions about its surroundings.
      if (lastSeen.state !== before?.state) show(area, detail(context, lastSeen, { ...around, why: [] }));
      around = await lookAround(context, lastSeen);
      show(area, detail(context, lastSeen, around));
    });
    return area;
  },
};

/** @param {Context} context @param {Entry} entry @returns {Promise<Surroundings>} */
async function lookAround({ space, signal }, entry) {
  const { id, type, state, needs: all = [], outstanding = [] } = entry;
  const any = { type: "*", state: "all" };
  const ids = [...new Set([...outstanding.slice(0, MOST_NEEDS), ...all.slice(0, MOST_NEEDS)])].slice(0, MOST_NEEDS);
  const explain = async () => {
    if (state === "claimed" || ENDINGS.includes(state)) return [];
    if (state === "dead" && all.length > 0 && !entry.attempts) {
      return [
        h("p", { class: "verdict" }, errorText(entry.error)),
        h("p", {}, "If that job is retried, this one comes back."),
      ];
    }
    const [verdict, own] = await Promise.all([
      diagnose(space, entry, signal),
      state === "ready" && run(space, "explain", { type: `=${type}`, id }, signal),
    ]);
    return [...verdict, own && waitsFor(space, own)];
  };
  const [why, needs, isInFlow] = await Promise.all([
    explain().catch((error) => [problem(error)]),
    ids.length > 0 ? run(space, "list", { ...any, ids }, signal).then(({ entries }) => entries) : [],
    all.length > 0 || hasFlow(space, id, signal).catch(() => false),
  ]);
  return { why, needs, isInFlow };
}

/** @param {Context} context @param {Entry | undefined} lastSeen */
function gone(context, lastSeen) {
  const back = h("a", { href: link(context.space, "entries", { type: lastSeen?.type }) }, "Back to the entries");
  const notice = empty("This entry is not in the space", "It may have been taken, finished, deleted or expired.", back);
  const again =
    lastSeen && context.may("write", lastSeen.type) && button("Write it again", () => openWriter(context, lastSeen));
  return [
    h("section", { class: "card" }, notice),
    lastSeen && card("Its data when last seen", again, jsonBlock(lastSeen.data)),
  ];
}

/** @param {Context} context @param {Entry} entry @param {Surroundings} around */
function detail(context, entry, { why, needs, isInFlow }) {
  const { space } = context;
  const mayRewrite = context.may("write", entry.type) && entry.graph === undefined && entry.state !== "moving";
  const mayChange = mayRewrite && !ENDINGS.includes(entry.state);
  // A new entry would lose its place in the flow.
  const mayResubmit = mayChange && context.may("take") && !entry.needs && !isInFlow && entry.state !== "claimed";
  const actions = h(
    "div",
    { class: "row" },
    retryButton(context, entry),
    mayChange && button("Edit", () => openEditor(context, entry), { "aria-keyshortcuts": "e" }),
    mayResubmit && button("Resubmit", () => openResubmitter(context, entry)),
    mayRewrite && button("Duplicate", () => openWriter(context, { ...entry, key: undefined })),
    takeButton(context, entry),
    deleteButton(context, entry),
    isInFlow &&
      h("a", { class: "button", href: link(space, "flow", { id: entry.id, job: entry.id }) }, "Show its flow"),
  );
  const copyButton = button("Copy", () => copy(entry.rdf ?? entry.data.text));
  const bar = entry.progress && progressBar(JSON.parse(entry.progress.text));
  const cards = Object.entries({
    progress:
      entry.progress && card("Progress", null, bar && h("div", { class: "body" }, bar), jsonBlock(entry.progress)),
    result: entry.result && card("Result", null, jsonBlock(entry.result)),
    data: card("Data", copyButton, entry.rdf === undefined ? jsonBlock(entry.data) : h("pre", {}, entry.rdf)),
    why: why.length > 0 && card("What holds it back", null, h("div", { class: "body" }, ...why)),
    attempts: attemptsCard(entry),
    needs: needsCard(space, entry, needs),
    body: bodyCard(entry),
  }).map(([key, one]) => one && h("div", { "data-key": key }, one));
  const details = card("Details", null, facts(space, entry));
  return [actions, h("div", { class: "split" }, h("div", { class: "stack" }, cards), details)];
}

/** @param {string} space @param {Entry} entry */
function facts(space, entry) {
  const { attempts, max_attempts: most } = entry;
  /** @type {[string, Child][]} */
  const all = [
    ["Type", h("a", { href: link(space, "entries", { type: `=${entry.type}` }) }, entry.type)],
    ["State", badge(entry.state)],
    ["Written", time(entry.written_at)],
    ["Version", entry.version],
    ["Key", entry.key],
    ["Lane", entry.lane],
    ["Priority", entry.priority?.text],
    ["Attempts", (attempts || most) && `${attempts ?? 0}${most ? ` of ${most}` : ""}`],
    ["Meta", entry.meta?.text],
    ["Time limit", entry.time_limit],
    ["Backoff", entry.backoff?.text],
    ["Record lasts", entry.record_ttl],
    ["Started", time(entry.started_at)],
    ["Finished", time(entry.finished_at)],
    ["Moved to", entry.moved_to],
    ["Ready", time(entry.ready_at)],
    ["Expires", time(entry.expires_at)],
    ["Holder", who(entry.holder)],
    ["Lease ends", time(entry.lease_until)],
    ["From", who(entry.from)],
    ["To", who(entry.to)],
    ["Graph", entry.graph],
    ["First id", entry.origin],
  ];
  const rows = all.filter(([, value]) => value).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]);
  return h("dl", { class: "facts body" }, rows);
}
