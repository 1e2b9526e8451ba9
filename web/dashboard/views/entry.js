/** @import { Child } from "../core/dom.js" */
/** @import { Entry } from "../core/replies.js" */
/** @import { Context, View } from "./registry.js" */
import { hasCode, run } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { who } from "../core/format.js";
import { link } from "../core/route.js";
import { diagnose } from "../parts/diagnosis.js";
import { deleteButton, retryButton, takeButton } from "../parts/entry-actions.js";
import { openEditor, openResubmitter, openWriter } from "../parts/entry-editor.js";
import { badge, button, card, copy, empty, jsonBlock, loading, problem, time } from "../parts/widgets.js";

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
      const why = await diagnose(space, lastSeen, signal).catch((error) => [problem(error)]);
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
  const actions = h(
    "div",
    { class: "row" },
    retryButton(context, entry),
    mayRewrite && button("Edit", () => openEditor(context, entry), { "aria-keyshortcuts": "e" }),
    mayRewrite && context.may("take") && button("Resubmit", () => openResubmitter(context, entry)),
    mayRewrite && button("Duplicate", () => openWriter(context, { ...entry, key: undefined })),
    takeButton(context, entry),
    deleteButton(context, entry),
  );
  const copyButton = button("Copy", () => copy(entry.rdf ?? entry.data.text));
  const content = h(
    "div",
    { class: "stack" },
    card("Data", copyButton, entry.rdf === undefined ? jsonBlock(entry.data) : h("pre", {}, entry.rdf)),
    entry.error !== undefined && card("Last error", null, h("pre", { class: "failure" }, entry.error)),
    card("Why is nobody taking this?", null, h("div", { class: "body" }, ...why)),
  );
  return [actions, h("div", { class: "split" }, content, card("Details", null, facts(context.space, entry)))];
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
