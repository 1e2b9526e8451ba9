/** @import { Child } from "../core/dom.js" */
/** @import { Entry } from "../core/replies.js" */
/** @import { Context, View } from "./registry.js" */
import { hasCode, run } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { bytes, number, who } from "../core/format.js";
import { ENDINGS } from "../core/replies.js";
import { link } from "../core/route.js";
import { diagnose } from "../parts/diagnosis.js";
import { deleteButton, retryButton, takeButton } from "../parts/entry-actions.js";
import { openEditor, openResubmitter, openWriter } from "../parts/entry-editor.js";
import { badge, button, card, copy, empty, jsonBlock, loading, problem, time } from "../parts/widgets.js";

const MOST_NEEDS = 50;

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
    context.keepFresh(area, 1500, async () => {
      try {
        lastSeen = await run(space, "show", { id: params.get("id") }, signal);
      } catch (error) {
        if (!hasCode(error, "NOTFOUND")) throw error;
        return show(area, gone(context, lastSeen));
      }
      const isRecord = ENDINGS.includes(lastSeen.state);
      const why = isRecord ? [] : await diagnose(space, lastSeen, signal).catch((error) => [problem(error)]);
      show(area, detail(context, lastSeen, why));
    });
    return area;
  },
};

/** @param {Context} context @param {Entry | undefined} lastSeen */
function gone(context, lastSeen) {
  const back = h("a", { href: link(context.space, "entries", { type: lastSeen?.type }) }, "Back to the entries");
  const notice = empty("This entry is not in the space", "It may have been taken, finished, deleted or expired.", back);
  const again = lastSeen && context.may("write") && button("Write it again", () => openWriter(context, lastSeen));
  return [
    h("section", { class: "card" }, notice),
    lastSeen && card("Its data when last seen", again, jsonBlock(lastSeen.data)),
  ];
}

/** @param {Context} context @param {Entry} entry @param {Child[]} why */
function detail(context, entry, why) {
  const mayRewrite = context.may("write") && entry.graph === undefined && entry.state !== "moving";
  const mayChange = mayRewrite && !ENDINGS.includes(entry.state);
  // A new entry would lose its place in the flow.
  const mayResubmit = mayChange && context.may("take") && !entry.needs;
  const actions = h(
    "div",
    { class: "row" },
    retryButton(context, entry),
    mayChange && button("Edit", () => openEditor(context, entry), { "aria-keyshortcuts": "e" }),
    mayResubmit && button("Resubmit", () => openResubmitter(context, entry)),
    mayRewrite && button("Duplicate", () => openWriter(context, { ...entry, key: undefined })),
    takeButton(context, entry),
    deleteButton(context, entry),
  );
  const copyButton = button("Copy", () => copy(entry.rdf ?? entry.data.text));
  const content = h(
    "div",
    { class: "stack" },
    card("Data", copyButton, entry.rdf === undefined ? jsonBlock(entry.data) : h("pre", {}, entry.rdf)),
    entry.result && card("Result", null, jsonBlock(entry.result)),
    entry.progress && card("Progress", null, jsonBlock(entry.progress)),
    entry.error !== undefined && card("Last error", null, h("pre", { class: "failure" }, entry.error)),
    why.length > 0 && card("Why is nobody taking this?", null, h("div", { class: "body" }, ...why)),
  );
  return [actions, h("div", { class: "split" }, content, card("Details", null, facts(context.space, entry)))];
}

/** @param {string} space @param {string[] | undefined} ids @returns {Child} */
function idLinks(space, ids) {
  if (!ids?.length) return null;
  const links = ids.slice(0, MOST_NEEDS).flatMap((id) => [h("a", { href: link(space, "entry", { id }) }, id), " "]);
  return [...links, ids.length > MOST_NEEDS && `and ${number(ids.length - MOST_NEEDS)} more`];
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
    ["Needs", idLinks(space, entry.needs)],
    ["Outstanding", idLinks(space, entry.outstanding)],
    ["Body", entry.body !== undefined && `${bytes(atob(entry.body).length)} ${entry.content_type ?? ""}`],
    ["Meta", entry.meta?.text],
    ["Time limit", entry.time_limit],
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
