// The cards that an entry's page has for a job: its attempts, its needs and its body.

/** @import { Child } from "../core/dom.js" */
/** @import { Entry, Explanation } from "../core/replies.js" */
/** @import { Column } from "./widgets.js" */
import { h } from "../core/dom.js";
import { bytes, counted, number, since, who } from "../core/format.js";
import { link } from "../core/route.js";
import { duration, lastLine } from "./jobs.js";
import { badge, button, card, entryLink, jsonLine, table, time } from "./widgets.js";

/** Those that a browser can only display. */
const PICTURES = /^image\/(png|jpeg|gif|webp|avif)$/i;
const TEXTS = /^(text\/|application\/([\w.-]+\+)?(json|xml)\b)/i;
const LONGEST_TEXT = 20_000;

/** Newest first. Only an entry with a record keeps more than its last failure. @param {Entry} entry */
export function attemptsCard(entry) {
  const { state, attempts = 0, max_attempts: most, holder, started_at: started, finished_at: finished } = entry;
  const kept = [...(entry.errors ?? [])].reverse();
  const failures =
    entry.error === undefined || entry.error === kept[0]?.error
      ? kept
      : [{ at: undefined, error: entry.error }, ...kept];
  /** @param {string} tone @param {Child} head @param {Child} detail */
  const step = (tone, head, detail = null) => h("li", { "data-tone": tone }, h("div", {}, head), detail);
  const by = holder && ` by ${who(holder)}`;
  const took = started && finished && ` in ${duration(Date.parse(finished) - Date.parse(started))}`;
  const steps = [
    state === "claimed" &&
      step("claimed", [h("b", {}, "Running"), started && ` for ${duration(since(started))}`, by && `, held${by}`]),
    state === "done" && step("done", [h("b", {}, "Done"), took, by, " · ", time(finished)]),
    ...failures.map(({ at, error }) =>
      step(
        "dead",
        [h("b", {}, "Failed"), at && " · ", time(at)],
        h("pre", { class: "failure" }, error || "No error was given."),
      ),
    ),
  ].filter(Boolean);
  const count = h("span", { class: "muted" }, most ? `${attempts} of ${most}` : counted(attempts, "attempt"));
  const hasOnlyLostANeed = attempts === 0 && kept.length === 0 && entry.needs && state === "dead";
  return steps.length > 0 && !hasOnlyLostANeed && card("Attempts", count, h("ol", { class: "timeline" }, steps));
}

/** @param {string} space @param {Entry} entry @param {Entry[]} needs The first few, outstanding ones before others. */
export function needsCard(space, { needs: all = [], outstanding }, needs) {
  /** @type {Column<Entry>[]} */
  const columns = [
    { title: "Entry", cell: (need) => entryLink(space, need) },
    { title: "State", cell: ({ state }) => badge(state) },
    { title: "Type", kind: "name", cell: ({ type }) => type },
    {
      title: "Outcome",
      kind: "wide",
      cell: ({ state, result, error }) =>
        state === "dead" ? h("span", { class: "failure" }, lastLine(error)) : result && jsonLine(result),
    },
  ];
  const left =
    outstanding && h("span", { class: "muted" }, `${number(outstanding.length)} of ${number(all.length)} outstanding`);
  const more =
    all.length > needs.length &&
    h("footer", {}, `${counted(all.length - needs.length, "need is", "needs are")} not shown.`);
  return all.length > 0 && card("Needs", left, needs.length > 0 && table(columns, needs, ({ id }) => id), more);
}

/** The entries that fill a limit, or are ahead in a lane. @param {string} space @param {Explanation} explanation */
export function waitsFor(space, { in_the_way: obstacles }) {
  const { limit, waits_for: others = [] } = obstacles?.[0] ?? {};
  const rows = others.map((other) =>
    h(
      "li",
      { class: "row" },
      entryLink(space, other),
      badge(other.state),
      other.type,
      h("small", {}, who(other.holder)),
    ),
  );
  const toLimit = limit && h("a", { href: link(space, "limits", { name: limit }) }, "Show the limit");
  return [rows.length > 0 && h("ul", { class: "findings", "aria-label": "It waits for" }, rows), toLimit];
}

/** @param {Entry} entry */
export function bodyCard({ id, body, content_type: type = "" }) {
  if (body === undefined) return null;
  const decode = (/** @type {string} */ base64) => Uint8Array.from(atob(base64), (unit) => unit.charCodeAt(0));
  const size = Math.floor((body.replace(/=+$/, "").length * 3) / 4);
  const download = () => {
    // Under its own type, a browser might run it as a page of ours.
    const href = URL.createObjectURL(new Blob([decode(body)], { type: "application/octet-stream" }));
    h("a", { href, download: id }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  const start = () => new TextDecoder().decode(decode(body.slice(0, LONGEST_TEXT)));
  const content = PICTURES.test(type)
    ? h("div", { class: "body" }, h("img", { class: "picture", src: `data:${type};base64,${body}`, alt: "The body" }))
    : TEXTS.test(type) && h("pre", { tabindex: 0 }, start(), body.length > LONGEST_TEXT && "…");
  return card("Body", [h("span", { class: "muted" }, `${bytes(size)} ${type}`), button("Download", download)], content);
}
