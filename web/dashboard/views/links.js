/** @import { Entry } from "../core/replies.js" */
/** @import { Column } from "../parts/widgets.js" */
/** @import { Context, View } from "./registry.js" */
import { request, run } from "../core/api.js";
import { h, show, svg } from "../core/dom.js";
import { bytes, counted, entries, number } from "../core/format.js";
import { removeButton } from "../parts/configuration.js";
import { openLinkEditor } from "../parts/link-editor.js";
import { button, card, empty, loading, table } from "../parts/widgets.js";

/**
 * @typedef {{entries: number, messages: number, bytes: number}} Traffic
 * @typedef {{name: string, direction: string, state: string, url?: string, problem?: string, space?: string,
 *   round_trip_ms?: number, sent: Traffic, received: Traffic}} Link
 * @typedef {{id: string, name: string, state: string, moving: number,
 *   neighbours: {id: string, up: boolean}[]}} Site
 * @typedef {{id?: string, links: Link[], spaces: Site[]}} Report
 */

const COLUMN = 230;
const ROW = 76;
const LONGEST_LABEL = 28;
const HALF_LETTER = 4;

/** The colours of the entry states that mean the same. @type {Record<string, string>} */
const TONES = { up: "ready", reachable: "ready", here: "claimed", connecting: "delayed", paused: "delayed" };

/** @type {View} */
export const links = {
  name: "links",
  title: "Links",
  about: "The spaces that this one is joined to, and how their links are doing.",
  group: "Configure",
  key: "k",
  icon: "M10 14a4 4 0 0 0 6 0l3-3a4 4 0 0 0-6-6l-1 1M14 10a4 4 0 0 0-6 0l-3 3a4 4 0 0 0 6 6l1-1",
  render(context) {
    const { space, signal, keepFresh } = context;
    const area = h("div", { class: "links" }, loading());
    keepFresh(area, 1000, async () => {
      const [reply, { entries: saved }] = await Promise.all([
        request(`spaces/${encodeURIComponent(space)}/links`, { signal }),
        run(space, "list", { type: "=sys.link", limit: 1000 }, signal),
      ]);
      const report = /** @type {Report} */ (reply);
      const add = button("Add a link", () => openLinkEditor(context));
      if (report.links.length === 0 && report.spaces.length < 2) {
        const advice = "A link joins two spaces, so that each can search the other, forward to it or mirror it.";
        return show(area, card("Links", add, empty("This space has no links", advice)));
      }
      show(
        area,
        card("SuperSpace", counted(report.spaces.length, "space"), map(report)),
        card("Links", add, list(context, report, saved)),
      );
    });
    return area;
  },
};

/** @param {string} state */
function health(state) {
  return h("span", { class: "badge", "data-tone": TONES[state] ?? "dead" }, state);
}

/**
 * Columns go by the number of links from here, up or down, so that no line passes through a third space. Each follows
 * the order of the one before, so that few lines cross.
 * @param {Report} report
 */
function columnsOf({ id: here, spaces }) {
  const unplaced = new Set(spaces);
  /** @param {Site} from @param {Site} to */
  const names = (from, to) => from.neighbours.some(({ id }) => id === to.id);
  /** @param {(site: Site) => boolean} belongs */
  const place = (belongs) => [...unplaced].filter((site) => belongs(site) && unplaced.delete(site));
  /** @type {Site[][]} */
  const columns = [];
  for (let column = place(({ id }) => id === here); column.length > 0; ) {
    columns.push(column);
    column = column.flatMap((from) => place((to) => names(from, to) || names(to, from)));
  }
  return unplaced.size > 0 ? [...columns, [...unplaced]] : columns;
}

/** @param {Report} report */
function map(report) {
  const { id: here, links: own } = report;
  const columns = columnsOf(report);
  /** @param {Site} site */
  const nameOf = ({ id, name }) => {
    const short = name.replace(id === here ? /^.*\// : /^tupleds?:\/\//, "");
    return short.length > LONGEST_LABEL ? `…${short.slice(1 - LONGEST_LABEL)}` : short;
  };
  // The first column gets only the room that its names need, so that a phone shows the neighbours too.
  const left = 24 + HALF_LETTER * Math.max(0, ...(columns[0] ?? []).map((site) => nameOf(site).length));
  const width = left + COLUMN * (columns.length - 0.5);
  const height = ROW * Math.max(...columns.map((column) => column.length)) + 24;
  const places = new Map(
    columns.flatMap((column, x) =>
      column.map((site, y) => [
        site.id,
        { x: left + COLUMN * x, y: ((height - 24) * (y + 0.5)) / column.length, site },
      ]),
    ),
  );

  /** @type {Map<string, SVGElement>} */
  const edges = new Map();
  for (const from of places.values()) {
    for (const { id, up } of from.site.neighbours) {
      const key = [from.site.id, id].sort().join("-");
      const to = places.get(id);
      if (!to || edges.has(key)) continue;
      const bend = from.x === to.x ? COLUMN / 2 : 0;
      const [x, y] = [(from.x + to.x) / 2, (from.y + to.y) / 2];
      const link = from.site.id === here ? own.find(({ space }) => space === id) : undefined;
      const moved = link && `${number(link.sent.entries)} out, ${number(link.received.entries)} in`;
      const path = svg("path", {
        d: `M${from.x} ${from.y}Q${x + bend} ${y} ${to.x} ${to.y}`,
        class: up ? "up" : "down",
      });
      const label = svg("text", { x: x + bend / 2, y: y - 8, class: "note" }, up ? moved : "down");
      edges.set(key, svg("g", { "data-key": key, "data-tone": up ? "ready" : "dead" }, path, label));
    }
  }
  const nodes = [...places.values()].map(({ x, y, site }) => {
    const { id, name, state, moving } = site;
    return svg(
      "g",
      { "data-key": id, "data-tone": TONES[state] ?? "dead" },
      svg("title", {}, `${name}: ${state}`),
      svg("circle", { cx: x, cy: y, r: 10 }),
      svg("text", { x, y: y + 28 }, nameOf(site)),
      svg("text", { x, y: y + 44, class: "note" }, moving > 0 ? `${entries(moving)} on the way` : state),
    );
  });
  const picture = { width, height, role: "img", "aria-label": "A map of the linked spaces" };
  return h("div", { class: "scroll" }, svg("svg", picture, [...edges.values()], nodes));
}

/** A link that dials in is saved, and removed, at its other end. @param {Context} context @param {Report} report @param {Entry[]} saved */
function list(context, report, saved) {
  /** @param {Link} link */
  const removal = ({ name, direction }) => {
    const entry = direction === "out" && saved.find(({ key }) => key === name);
    return entry && removeButton(context, entry, "Nothing more crosses it. Entries stay where they are.");
  };
  /** @param {Traffic} traffic */
  const amount = (traffic) => [entries(traffic.entries), h("small", {}, bytes(traffic.bytes))];
  /** @type {Column<Link>[]} */
  const columns = [
    { title: "Link", kind: "name", cell: ({ name }) => name },
    { title: "State", cell: ({ state }) => health(state) },
    {
      title: "To",
      kind: "wide",
      cell: ({ url, problem }) => [url ?? "It dials in", problem && h("small", {}, problem)],
    },
    {
      title: "Round trip",
      kind: "number minor",
      cell: (link) => link.round_trip_ms && `${link.round_trip_ms.toFixed(1)} ms`,
    },
    { title: "Sent", kind: "number minor", cell: ({ sent }) => amount(sent) },
    { title: "Received", kind: "number minor", cell: ({ received }) => amount(received) },
    { title: "", kind: "actions", cell: removal },
  ];
  return table(columns, report.links, ({ direction, name, space }) => `${direction} ${space} ${name}`);
}
