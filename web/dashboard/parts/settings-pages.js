// What the views of limits and of schedules share: a page of cards at a time, each of which can be paused.

/** @import { Child } from "../core/dom.js" */
/** @import { Entry } from "../core/replies.js" */
/** @import { Context } from "../views/registry.js" */
import { run } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { guarded } from "../core/guard.js";
import { currentRoute, go, link } from "../core/route.js";
import { field, form, input } from "./forms.js";
import { button, empty, errorText, loading, toast } from "./widgets.js";

const PAGE = 24;

/**
 * A space may have thousands, so they come a page at a time, or by name.
 * @param {Context} context @param {string} noun @param {string} advice @param {() => void} add
 * @param {(entries: Entry[], draw: (cards: Child) => void) => Promise<void>} render
 */
export function settingsPage(context, noun, advice, add, render) {
  const { space, params, signal } = context;
  const { view } = currentRoute();
  const [key, after] = [params.get("name") ?? undefined, params.get("after") ?? undefined];
  const area = h("div", { class: "stack" }, loading());
  let looks = 0;
  context.keepFresh(area, 1000, async () => {
    const look = ++looks;
    const { entries, next } = await run(space, "list", { type: `=sys.${noun}`, key, after, limit: PAGE }, signal);
    const none = empty(key ? `No ${noun} has that name` : `No ${noun}s yet`, advice);
    const pages = [
      after && h("a", { href: link(space, view), "aria-keyshortcuts": "[" }, "First page"),
      next && h("a", { href: link(space, view, { after: next }), "aria-keyshortcuts": "]" }, "Next page"),
    ];
    entries.sort((a, b) => ((a.key ?? "") < (b.key ?? "") ? -1 : 1));
    await render(entries, (cards) => {
      // Old cards must not be drawn over the error of a later look.
      if (look !== looks) return;
      const content =
        entries.length > 0 ? h("div", { class: "cards broad" }, cards) : h("section", { class: "card" }, none);
      show(area, content, (after || next) && h("div", { class: "row apart" }, pages));
    });
  });
  const name = input(key, { name: "name", placeholder: "all", "aria-keyshortcuts": "/" });
  const find = () => go(link(space, view, { name: name.value.trim() }));
  const controls = [h("button", {}, "Find"), button(`New ${noun}`, add, { class: "primary" })];
  return [form({ class: "search", role: "search" }, find, field("Name", name), controls), area];
}

/** @param {Entry} entry */
export function isPaused({ data }) {
  return data.members().get("paused")?.text === "true";
}

/** @param {Context} context @param {Entry} entry */
export function pauseButton({ space, changed }, entry) {
  const resumes = isPaused(entry);
  const turn = async () => {
    const patch = { paused: resumes ? null : true };
    try {
      await guarded(space, { ...entry }, ({ id, version }) => run(space, "update", { id, if_version: version, patch }));
      toast(`${resumes ? "Resumed" : "Paused"} ${entry.key}.`);
    } catch (error) {
      toast(errorText(error));
    }
    changed();
  };
  return button(resumes ? "Resume" : "Pause", turn);
}
