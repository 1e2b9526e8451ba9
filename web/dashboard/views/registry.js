// Every view, in the order of the menu. To add one, write a file that exports a `View`, and list it here.

/** @import { May } from "../core/access.js" */
/** @import { Child } from "../core/dom.js" */
/** @import { Monitor } from "../core/monitor.js" */
/** @import { Caller, Stats } from "../core/replies.js" */
import { actions } from "./actions.js";
import { board } from "./board.js";
import { callers } from "./callers.js";
import { cluster } from "./cluster.js";
import { dead } from "./dead.js";
import { displays } from "./displays.js";
import { entries } from "./entries.js";
import { entry } from "./entry.js";
import { explain } from "./explain.js";
import { flow } from "./flow.js";
import { flows } from "./flows.js";
import { limits } from "./limits.js";
import { links } from "./links.js";
import { live } from "./live.js";
import { load } from "./load.js";
import { mqttClients } from "./mqtt-clients.js";
import { overview } from "./overview.js";
import { rules } from "./rules.js";
import { schedules } from "./schedules.js";
import { settings } from "./settings.js";
import { spaces } from "./spaces.js";
import { sparql } from "./sparql.js";
import { throughput } from "./throughput.js";
import { topics } from "./topics.js";
import { types } from "./types.js";
import { workers } from "./workers.js";

/**
 * @typedef {object} Context What a view is given.
 * @property {string} space
 * @property {URLSearchParams} params
 * @property {AbortSignal} signal Aborts when the view is left.
 * @property {Monitor} monitor
 * @property {string} [publicUrl] Set when the server is behind a reverse proxy.
 * @property {Caller} caller
 * @property {May} may What the token may do in this space.
 * @property {(space: string) => May} mayIn The same for another space.
 * @property {(area: Element, rest: number, work: (asked: boolean) => Promise<void>) => void} keepFresh
 *   Polls while the view is on show, and shows any error in `area`. It holds still while a mouse aims at its rows.
 * @property {() => void} changed Refreshes everything now.
 */

/**
 * @typedef {object} View
 * @property {string} name Its word in the URL.
 * @property {string} title
 * @property {(context: Context) => Child} render Called on each visit.
 * @property {string} [about]
 * @property {string} [right] What a token needs to be offered it: `read` unless given, or `admin` under "Configure".
 * @property {string} [type] The type on which it needs that, if the view is about only one.
 * @property {(context: Context) => string} [heading] Used in place of the title at the top of the page.
 * @property {"Space" | "Jobs" | "Room" | "Configure" | "Server"} [group]
 * @property {string} [under] For a view that is not in the menu: the one to mark there.
 * @property {string} [icon] An SVG path on a grid of 24 by 24.
 * @property {string} [key] Pressed after `g`, it goes to the view.
 * @property {(stats: Stats) => number} [count] Shown in the menu.
 */

/** @type {View[]} */
export const VIEWS = [
  overview,
  entries,
  entry,
  live,
  callers,
  explain,
  sparql,
  load,
  board,
  flows,
  flow,
  dead,
  workers,
  throughput,
  mqttClients,
  topics,
  actions,
  displays,
  limits,
  schedules,
  rules,
  types,
  links,
  settings,
  spaces,
  cluster,
];

/** @param {View} view */
export function rightFor({ right, group }) {
  return right ?? (group === "Configure" ? "admin" : "read");
}

/** @param {May} may */
export function offeredViews(may) {
  return VIEWS.filter((view) => may(rightFor(view), view.type));
}
