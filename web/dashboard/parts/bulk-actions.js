// The dialogs that retry or purge every match.

/** @import { Raw } from "../core/json.js" */
/** @import { Context } from "../views/registry.js" */
import { hasCode, run } from "../core/api.js";
import { retryAll } from "../core/bulk.js";
import { h } from "../core/dom.js";
import { counted, entries } from "../core/format.js";
import { now } from "../core/guard.js";
import { openDialog } from "./forms.js";
import { errorText, jsonLine, toast } from "./widgets.js";

/** @typedef {{type: string, pattern: Raw, key?: string, state?: string, cause?: string}} Selection */

/** @param {Context} context @param {Selection} selection */
export function askToRetry(context, selection) {
  return ask(context, "retry", { ...selection, state: "dead" }, (count) => ({
    title: `Retry ${counted(count, "dead entry", "dead entries")}?`,
    action: "Retry",
    effect: "Each becomes ready again, with no attempts.",
    done: "Retried",
  }));
}

/** @param {Context} context @param {Selection} selection */
export function askToPurge(context, selection) {
  const { state } = selection;
  return ask(context, "purge", selection, (count) => ({
    title: `Purge ${entries(count)}?`,
    action: "Purge",
    effect: state ? `Every ${state} match is removed for good.` : "Every match is removed for good, running jobs too.",
    done: "Removed",
  }));
}

/**
 * Counts the matches, and once that is confirmed, acts on those and on no others.
 * @param {Context} context @param {"retry" | "purge"} op @param {Selection} selection
 * @param {(count: number) => {title: string, action: string, effect: string, done: string}} word
 */
async function ask({ space, signal, changed }, op, selection, word) {
  const { type, pattern, key, cause } = selection;
  try {
    const cursor = await now(space, type);
    const { count } = await run(space, "count", selection, signal);
    if (count === 0) return toast(`Nothing matches, so there is nothing to ${op}.`);
    const { title, action, effect, done } = word(count);
    const act = async () =>
      op === "retry"
        ? retryAll(space, [selection], cursor)
        : (await run(space, op, { ...selection, unchanged_since: cursor })).count;
    const submit = async () => {
      const hit = await act().catch((error) => {
        if (!hasCode(error, "TOOOLD")) throw error;
        throw new Error("Too much has changed since these were counted. Go back, and count them again.");
      });
      const spared = hit < count ? " The rest had changed or gone." : "";
      toast(`${done} ${entries(hit)}.${spared}`);
      changed();
    };
    if (document.querySelector("dialog[open]")) return;
    openDialog(
      { title, action, danger: op === "purge", submit },
      h("p", { class: "quote" }, h("b", {}, type), " ", jsonLine(pattern), key && ` with the key ${key}`),
      cause && h("p", { class: "quote mono failure" }, cause),
      h("p", {}, `${effect} Whatever is written or changes from now on is left alone.`),
    );
  } catch (error) {
    if (!signal.aborted) toast(errorText(error));
  }
}
