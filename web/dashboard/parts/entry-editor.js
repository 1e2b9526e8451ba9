// The dialogs that write and change an entry.

/** @import { Entry } from "../core/replies.js" */
/** @import { Context } from "../views/registry.js" */
import { run } from "../core/api.js";
import { h } from "../core/dom.js";
import { since, span } from "../core/format.js";
import { mergePatch, Raw } from "../core/json.js";
import { go, link } from "../core/route.js";
import { editor, field, input, openDialog, TYPE_NAMES } from "./forms.js";
import { toast } from "./widgets.js";

/** @param {HTMLInputElement} control */
const text = (control) => control.value.trim() || undefined;

/** @param {HTMLInputElement} control @param {string} name */
const json = (control, name) => (text(control) ? Raw.read(control.value, name) : undefined);

/** The fields of a new entry. @param {Partial<Entry>} like */
function entryFields(like) {
  const type = input(like.type, { required: true, list: TYPE_NAMES, placeholder: "job.resize", autofocus: !like.type });
  const data = editor(like.data?.pretty() ?? "{}", { required: true, autofocus: Boolean(like.type) });
  const key = input(like.key);
  const lane = input(like.lane);
  const priority = input(like.priority?.text, { placeholder: "0" });
  const lifeLeft = like.expires_at && span(Math.max(1000, -since(like.expires_at))).replace(" ", "");
  const ttl = input(lifeLeft, { placeholder: "such as 5m" });
  const delay = input("", { placeholder: "such as 30s" });
  const attempts = input(like.max_attempts?.toString(), { placeholder: "20" });
  const to = input(like.to && JSON.stringify(like.to), { class: "mono", placeholder: '{"device":"front"}' });
  const options = h(
    "details",
    { open: [key, lane, priority, ttl, attempts, to].some(text) },
    h("summary", {}, "Options"),
    h(
      "div",
      { class: "fields" },
      [field("Key", key), field("Lane", lane), field("Priority", priority)],
      [field("Time to live", ttl), field("Delay", delay), field("Most attempts", attempts)],
    ),
    field("Only to", to),
  );
  return {
    content: [field("Type", type), field("Data", data, "A JSON object or array."), options],
    read: () => ({
      type: text(type),
      data: Raw.read(data.value, "The data"),
      key: key.value || undefined,
      lane: lane.value || undefined,
      priority: json(priority, "The priority"),
      ttl: text(ttl),
      delay: text(delay),
      max_attempts: json(attempts, "The number of attempts"),
      to: json(to, "The recipient"),
      // These have no fields, and a copy must not lose them.
      record_ttl: like.record_ttl,
      time_limit: like.time_limit,
      backoff: like.backoff,
      meta: like.meta,
      body: like.body,
      content_type: like.content_type,
    }),
  };
}

/** @param {Context} context @param {Partial<Entry>} like */
export function openWriter({ space, changed }, like = {}) {
  const { content, read } = entryFields(like);
  const submit = async () => {
    const { id, consumed } = await run(space, "write", read());
    if (consumed) toast("Written, and consumed by a rule.");
    else toast(`Wrote ${id}.`, { label: "Show", href: link(space, "entry", { id }) });
    changed();
  };
  openDialog({ title: `Write to ${space}`, action: "Write", submit }, content);
}

/** Replaces an entry with a fresh one, in one atomic step. @param {Context} context @param {Entry} entry */
export function openResubmitter({ space }, entry) {
  const { content, read } = entryFields(entry);
  const submit = async () => {
    const steps = [
      { op: "delete", id: entry.id, if_version: entry.version },
      { op: "write", ...read() },
    ];
    const written = (await run(space, "atomic", { steps }))?.[1];
    toast(written?.consumed ? "Resubmitted, and consumed by a rule." : `Resubmitted as ${written?.id}.`);
    go(link(space, "entry", { id: written?.id }));
  };
  const note = h("p", {}, "This removes the entry and writes a new one, with a new id and no attempts.");
  openDialog({ title: `Resubmit ${entry.id}`, action: "Resubmit", submit }, note, content);
}

/** Changes an entry where it stands. @param {Context} context @param {Entry} entry */
export function openEditor({ space, changed }, entry) {
  const data = editor(entry.data.pretty(), { required: true, autofocus: true });
  const priority = input(entry.priority?.text, { placeholder: "0" });
  const ttl = input("", { placeholder: "unchanged" });
  const delay = input("", { placeholder: "unchanged" });
  const submit = async () => {
    const isReranked = text(priority) !== entry.priority?.text;
    await run(space, "update", {
      id: entry.id,
      if_version: entry.version,
      patch: mergePatch(entry.data, Raw.read(data.value, "The data")),
      priority: isReranked ? (json(priority, "The priority") ?? 0) : undefined,
      ttl: text(ttl),
      delay: text(delay),
    });
    toast(`Saved ${entry.id}.`);
    changed();
  };
  openDialog(
    { title: `Edit ${entry.id}`, action: "Save", submit },
    field("Data", data, "The entry keeps its id, its state and any claim."),
    h("div", { class: "fields" }, field("Priority", priority), field("Time to live", ttl), field("Delay", delay)),
  );
}
