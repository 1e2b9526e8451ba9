// The buttons that take, cancel and retry one entry.

/** @import { Entry } from "../core/replies.js" */
/** @import { Context } from "../views/registry.js" */
import { run } from "../core/api.js";
import { h } from "../core/dom.js";
import { who } from "../core/format.js";
import { guarded } from "../core/guard.js";
import { openDialog } from "./forms.js";
import { button, errorText, jsonBlock, jsonLine, toast } from "./widgets.js";

/** In UTF-16 units, well within the server's default limit. */
const LONGEST_PATTERN = 10_000;

/** @param {Entry} entry */
function summary(entry) {
  return h("p", { class: "quote" }, h("b", {}, entry.type), " ", jsonLine(entry.data));
}

/** For an entry that has no page here, having gone or being in another space. @param {string} title @param {Entry} entry */
export function peekButton(title, entry) {
  const peek = () =>
    openDialog(
      { title },
      h("p", {}, h("b", {}, entry.type), `, written at ${entry.written_at}`, entry.from && ` by ${who(entry.from)}`),
      jsonBlock(entry.data),
      entry.error && h("pre", { class: "failure" }, entry.error),
    );
  return h("button", { type: "button", class: "plain", onclick: peek }, jsonLine(entry.data));
}

/** Deleting a claimed entry is how a running job is cancelled. @param {Context} context @param {Entry} entry */
export function deleteButton({ space, changed, may }, entry) {
  const isRunning = entry.state === "claimed";
  const action = isRunning ? "Cancel job" : "Delete";
  const submit = async () => {
    await guarded(space, entry, async (_, selector) => (await run(space, "purge", selector)).count > 0);
    toast(`${isRunning ? "Cancelled" : "Deleted"} ${entry.id}.`);
    changed();
  };
  const holder = entry.holder ? ` (${who(entry.holder)})` : "";
  const effect = isRunning
    ? `The entry is removed. Its holder${holder} is told to stop when it next renews its claim.`
    : "The entry is removed for good.";
  const ask = () =>
    openDialog({ title: `${action} ${entry.id}?`, action, danger: true, submit }, summary(entry), h("p", {}, effect));
  return may("take", entry.type) && entry.state !== "moving" && button(action, ask, { class: "danger" });
}

/** For a dead or delayed entry. @param {Context} context @param {Entry} entry */
export function retryButton({ space, changed, may }, entry) {
  const { id, type, state } = entry;
  const retry = async () => {
    try {
      // A copy, because there is no dialog in which to go ahead after a refusal.
      await guarded(space, { ...entry }, async (_, selector) => (await run(space, "retry", selector)).count > 0);
      toast(`Retried ${id}.`);
    } catch (error) {
      toast(errorText(error));
    }
    changed();
  };
  const label = state === "dead" ? "Retry" : state === "delayed" && "Make ready";
  return may("take", type) && label && button(label, retry);
}

/** @param {Context} context @param {Entry} entry */
export function takeButton({ space, changed, may }, entry) {
  const submit = async () => {
    const taken = await guarded(space, entry, async ({ type, id, to, data }) => {
      const pattern = data.text.length < LONGEST_PATTERN ? { $eq: data } : undefined;
      return (await run(space, "take", { type, id, pattern, as: to })) ?? false;
    });
    changed();
    openDialog(
      { title: `Took ${taken.id}` },
      h("p", {}, "It has left the space. This was its data:"),
      jsonBlock(taken.data),
    );
  };
  const effect = h("p", {}, "The entry is removed, as if a program had taken it.");
  const ask = () => openDialog({ title: `Take ${entry.id}?`, action: "Take", submit }, summary(entry), effect);
  return may("take", entry.type) && entry.state === "ready" && button("Take", ask);
}
