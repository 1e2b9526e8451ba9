// The dialogs that write and change an entry.

/** @import { Entry } from "../core/replies.js" */
/** @import { Context } from "../views/registry.js" */
import { run } from "../core/api.js";
import { hasFlow } from "../core/bulk.js";
import { h } from "../core/dom.js";
import { since, span } from "../core/format.js";
import { guarded } from "../core/guard.js";
import { mergePatch, Raw } from "../core/json.js";
import { readPattern } from "../core/pattern.js";
import { go, link } from "../core/route.js";
import { check, editor, field, input, openDialog, TYPE_NAMES, wholeNumber } from "./forms.js";
import { FieldError, readField } from "./refusals.js";
import { readScope, scopeField } from "./scope.js";
import { toast } from "./widgets.js";

/** @param {HTMLInputElement} control */
const text = (control) => readField(control, String);

/** A field cannot hold a line break, so unless it is edited, it gives what it was given. @param {HTMLInputElement} control */
function exactly({ value, defaultValue }) {
  return (value === defaultValue.replace(/[\r\n]/g, "") ? defaultValue : value) || undefined;
}

/** @param {string} typed */
const readData = (typed) => Raw.read(typed, "The data");

/** @param {number} milliseconds */
const duration = (milliseconds) => span(Math.max(1000, milliseconds)).replace(" ", "");

/**
 * A field for a duration that starts as the time left until a deadline. That is rounded, so unless it is changed, the
 * deadline itself is sent.
 * @param {"ttl" | "delay"} name @param {"expires_at" | "ready_at"} exactName @param {Partial<Entry>} like
 * @param {string | undefined} otherwise For when there is no deadline to come.
 */
function deadlineField(name, exactName, like, otherwise) {
  const deadline = like[exactName];
  const isAhead = () => deadline !== undefined && since(deadline) < 0;
  const left = isAhead() ? duration(-since(deadline ?? "")) : undefined;
  const control = input(left ?? otherwise, { name: `${name} ${exactName}`, placeholder: "such as 5m" });
  const read = () =>
    left && control.value === left && isAhead() ? { [exactName]: deadline } : { [name]: text(control) };
  return { control, read };
}

/** The fields of a new entry. @param {Partial<Entry>} like */
function entryFields(like) {
  const naming = { name: "type", required: true, list: TYPE_NAMES, placeholder: "job.resize" };
  const type = input(like.type, { ...naming, autofocus: !like.type });
  const data = editor(like.data?.pretty() ?? "{}", { name: "data", required: true, autofocus: Boolean(like.type) });
  const key = input(like.key, { name: "key" });
  const replaces = h("input", { type: "checkbox" });
  const lane = input(like.lane, { name: "lane" });
  const priority = input(like.priority?.text, { name: "priority", placeholder: "0" });
  const life = like.expires_at && duration(Date.parse(like.expires_at) - Date.parse(like.written_at ?? ""));
  const ttl = deadlineField("ttl", "expires_at", like, life);
  const delay = deadlineField("delay", "ready_at", like, like.delay);
  const attempts = input(like.max_attempts?.toString(), { name: "max_attempts", placeholder: "20" });
  const from = input(like.from && JSON.stringify(like.from), { name: "as", class: "mono", placeholder: "app=viewer" });
  const to = input(like.to && JSON.stringify(like.to), { name: "to", class: "mono", placeholder: "device=front" });
  const options = h(
    "details",
    { open: [key, lane, priority, ttl.control, delay.control, attempts, from, to].some(text) },
    h("summary", {}, "Options"),
    h(
      "div",
      { class: "fields" },
      [field("Key", key), field("Lane", lane), field("Priority", priority)],
      [field("Time to live", ttl.control), field("Delay", delay.control), field("Most attempts", attempts)],
    ),
    h("div", { class: "fields" }, field("From", from), field("Only to", to)),
    check("Replace an entry that has the same key", replaces),
  );
  return {
    content: [field("Type", type), field("Data", data, "A JSON object or array."), options],
    /** @param {Partial<Entry>} whole Gives the members that have no fields, which a copy must not lose. */
    read: (whole) => ({
      type: text(type),
      data: readField(data, readData),
      key: exactly(key),
      on_conflict: exactly(key) ? (replaces.checked ? "replace" : "error") : undefined,
      lane: exactly(lane),
      priority: readField(priority, wholeNumber()),
      ...ttl.read(),
      ...delay.read(),
      max_attempts: readField(attempts, wholeNumber(0)),
      as: readField(from, readPattern),
      to: readField(to, readPattern),
      record_ttl: whole.record_ttl,
      time_limit: whole.time_limit,
      backoff: whole.backoff,
      meta: whole.meta,
      body: whole.body,
      content_type: whole.content_type,
    }),
  };
}

/** @param {Context} context @param {Partial<Entry>} like */
export function openWriter(context, like = {}) {
  const { space, changed } = context;
  const { content, read } = entryFields(like);
  const destination = scopeField(context, "Send to", null, { all: false });
  const submit = async () => {
    const scope = readScope(destination.control.value);
    const { id, consumed } = await run(space, "write", { ...read(like), scope });
    if (consumed) toast("Written, and consumed by a rule.");
    else if (scope) toast(`Sent ${id} to ${scope}. It waits here until it has arrived.`);
    else toast(`Wrote ${id}.`, { label: "Show", href: link(space, "entry", { id }) });
    changed();
  };
  openDialog({ title: `Write to ${space}`, action: "Write", submit }, content, destination.element);
}

/** Replaces an entry with a fresh one, in one atomic step. @param {Context} context @param {Entry} shown */
export function openResubmitter({ space }, shown) {
  const { content, read } = entryFields(shown);
  /** @param {Entry} entry */
  const replace = async (entry) => {
    if (entry.state === "claimed") throw new Error("It is running. Wait for its attempt to end, or cancel the job.");
    if (await hasFlow(space, entry.id)) throw new Error("Other jobs need it, and would die. Edit it and retry it.");
    const steps = [
      { op: "delete", id: entry.id, if_version: entry.version },
      { op: "write", ...read(entry) },
    ];
    return (await run(space, "atomic", { steps }))?.[1];
  };
  const submit = async () => {
    const written = await guarded(space, shown, replace);
    toast(written?.consumed ? "Resubmitted, and consumed by a rule." : `Resubmitted as ${written?.id}.`);
    go(link(space, "entry", { id: written?.id }));
  };
  const note = h("p", {}, "This removes the entry and writes a new one, with a new id and no attempts.");
  openDialog({ title: `Resubmit ${shown.id}`, action: "Resubmit", submit }, note, content);
}

/** Changes an entry where it stands. @param {Context} context @param {Entry} shown */
export function openEditor({ space, changed }, shown) {
  const data = editor(shown.data.pretty(), { name: "data patch", required: true, autofocus: true });
  const priority = input(shown.priority?.text, { name: "priority", placeholder: "0" });
  const ttl = input("", { name: "ttl", placeholder: "unchanged" });
  const delay = input("", { name: "delay", placeholder: "unchanged" });
  /** Only what was edited is sent, so going ahead after someone else's change keeps the rest of it. @param {Entry} entry */
  const update = ({ id, version, state, progress, needs }) => {
    const isEdited = readField(data, readData)?.text !== shown.data.text;
    if (isEdited && state === "claimed") {
      throw new FieldError(data, "The job is running, and its worker would never see this. Save when it has ended.");
    }
    const isReranked = text(priority) !== shown.priority?.text;
    return run(space, "update", {
      id,
      if_version: version,
      patch: isEdited ? readField(data, (typed) => mergePatch(shown.data, readData(typed))) : {},
      priority: isReranked ? (readField(priority, wholeNumber()) ?? 0) : undefined,
      ttl: text(ttl),
      delay: text(delay),
      needs: isEdited && needsWhatItReturned(progress, needs) ? [] : undefined,
    });
  };
  const submit = async () => {
    await guarded(space, shown, update);
    toast(`Saved ${shown.id}.`);
    changed();
  };
  const effect = needsWhatItReturned(shown.progress, shown.needs)
    ? ". With other data it runs again at once, and stops waiting for the jobs that it returned."
    : ", its state and any claim.";
  openDialog(
    { title: `Edit ${shown.id}`, action: "Save", submit },
    field("Data", data, `The entry keeps its id${effect}`),
    h("div", { class: "fields" }, field("Priority", priority), field("Time to live", ttl), field("Delay", delay)),
  );
}

/**
 * A worker drops the jobs that a job returned once its data has changed, so they must not hold it up or keep it dead.
 * @param {Entry["progress"]} progress @param {Entry["needs"]} needs
 */
function needsWhatItReturned(progress, needs) {
  const returned = progress?.members().get("$returns")?.members().get("needs");
  return returned !== undefined && returned.text === JSON.stringify(needs);
}
