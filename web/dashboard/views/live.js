/** @import { Change } from "../core/replies.js" */
/** @import { Context, View } from "./registry.js" */
import { hasCode, run } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { gist, whoBriefly } from "../core/format.js";
import { liveness } from "../core/liveness.js";
import { readPattern } from "../core/pattern.js";
import { go, link, remember } from "../core/route.js";
import { peekButton } from "../parts/entry-actions.js";
import { readScope, scopeField, unreachableNote } from "../parts/scope.js";
import { keepSearching, searchBar } from "../parts/search-bar.js";
import { Tail } from "../parts/tail.js";
import { badge, button, empty, entryLink } from "../parts/widgets.js";

const KINDS = "written updated ready claimed progress released acked taken dead deleted expired moved".split(" ");
const BATCH = 1000;
/** A tail that has not heard from the server for this long is not live. */
const QUIET = 3000;
const CLOCK = new Intl.DateTimeFormat("en-GB", {
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  fractionalSecondDigits: 3,
});

/** @type {View} */
export const live = {
  name: "live",
  title: "Live tail",
  about: "Every change as it happens, newest first, even to entries that are taken at once.",
  group: "Space",
  key: "l",
  icon: "M3 12h4l3-7 4 14 3-7h4",
  render(context) {
    const { space, params, signal } = context;
    const chosen = new Set(params.get("events")?.split(",").filter(Boolean));
    const tail = new Tail((change) => changeRow(context, change), chosen);
    const fault = h("div");
    const missing = h("div");
    const idle = h("div", { class: "idle" }, empty("Nothing yet", "Changes that match appear here from now on."));
    const status = h("span", { class: "pulse", role: "status" }, "Connecting");
    let isPaused = false;
    /** @type {string | undefined} */
    let cursor;
    let heardAt = -QUIET;
    const scope = readScope(params.get("scope"));

    const applyChoice = () => {
      tail.redraw();
      remember({ events: [...chosen].join(",") });
    };
    const showStatus = () => {
      const isLive = liveness.isLive && performance.now() - heardAt < QUIET;
      status.textContent = isPaused ? "Paused" : isLive ? "Live" : heardAt < 0 ? "Connecting" : "Not live";
      status.dataset.tone = isPaused ? "delayed" : isLive ? "ready" : "dead";
      pause.textContent = isPaused ? "Resume" : "Pause";
    };
    const togglePause = () => {
      isPaused = !isPaused;
      showStatus();
      context.changed();
    };
    const pause = button("Pause", togglePause, { "aria-keyshortcuts": "p" });

    /** Goes on from the present, and says so. @param {string} why */
    const skip = (why) => {
      cursor = undefined;
      tail.addGap(why);
    };
    const advance = async () => {
      const template = { type: params.get("type") ?? "*", pattern: readPattern(params.get("pattern") ?? "") };
      const batch = await run(space, "follow", { ...template, scope, after: cursor, limit: BATCH }, signal);
      // The cursor stays put during a pause, so that resuming misses nothing.
      if (isPaused && cursor !== undefined) return;
      cursor = batch.cursor;
      show(missing, unreachableNote(batch.unreachable));
      tail.add(batch.events.filter(({ entry }) => entry));
      for (const gap of batch.events.filter(({ event }) => event === "gap")) {
        tail.addGap(`Some changes in ${gap.space} are missing, since it has not kept them.`);
      }
      if (batch.events.length === BATCH)
        skip("Changes came faster than they can be shown. Some are skipped here; narrow the filter to see all.");
    };
    const listen = async () => {
      if (isPaused) return;
      await advance().catch((error) => {
        if (!hasCode(error, "TOOOLD")) throw error;
        skip("The server no longer has the changes that belong here.");
      });
      show(fault);
      heardAt = performance.now();
      showStatus();
    };
    liveness.watch(signal, showStatus);
    const ticking = setInterval(showStatus, QUIET / 6);
    signal.addEventListener("abort", () => clearInterval(ticking));

    const where = scopeField(context, "Where", params.get("scope"), { all: true });
    const search = searchBar(
      params,
      "Filter",
      (typed) => go(link(space, "live", { ...typed, scope: where.control.value, events: [...chosen].join(",") })),
      where.element,
    );
    keepSearching(context, search, fault, 300, listen);
    const controls = h(
      "div",
      { class: "row" },
      status,
      pause,
      button("Clear", () => tail.clear()),
    );
    const head = h("header", {}, kindChips(chosen, applyChoice), controls);
    const table = h("div", { class: "scroll" }, h("table", { class: "tail", "aria-label": "Changes" }, tail.rows));
    return [search, h("section", { class: "card" }, head, fault, missing, table, idle)];
  },
};

/** @param {Set<string>} chosen With none chosen, all are shown. @param {() => void} onChange */
function kindChips(chosen, onChange) {
  const chips = KINDS.map((kind) => {
    const toggle = () => {
      if (!chosen.delete(kind)) chosen.add(kind);
      chip.setAttribute("aria-pressed", String(chosen.has(kind)));
      onChange();
    };
    const chip = button(kind, toggle, { class: "chip", "data-tone": kind, "aria-pressed": String(chosen.has(kind)) });
    return chip;
  });
  return h("div", { class: "chips", role: "group", "aria-label": "Show only these events" }, chips);
}

/** @param {Context} context @param {Change} change */
function changeRow({ space }, { event, at, entry, matches, space: home }) {
  if (!entry) return h("tr");
  const note = matches === false ? "no longer matches" : entry.error && /dead|released/.test(event) ? entry.error : "";
  // The entry may be gone by the time that its link is followed, so the row can show what the event held.
  const data = peekButton(`${entry.id} ${event}`, entry);
  const isHere = home === undefined || home === "local";
  return h(
    "tr",
    { "data-event": event },
    h("td", { class: "mono muted minor" }, CLOCK.format(Date.parse(at))),
    h("td", {}, badge(event)),
    home !== undefined && h("td", { class: "name" }, isHere ? "here" : home),
    h("td", {}, isHere ? entryLink(space, entry) : h("span", { class: "mono" }, entry.id)),
    h("td", { class: "name" }, entry.type),
    h("td", { class: "wide" }, data, note && h("small", {}, gist(note))),
    h("td", { class: "muted name minor" }, whoBriefly(event === "written" ? entry.from : entry.holder)),
  );
}
