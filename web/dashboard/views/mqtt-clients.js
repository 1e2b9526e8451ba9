/** @import { Entry } from "../core/replies.js" */
/** @import { Column } from "../parts/widgets.js" */
/** @import { Context, View } from "./registry.js" */
import { run } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { number, span } from "../core/format.js";
import { link } from "../core/route.js";
import { prefixSearch } from "../parts/prefix-search.js";
import { card, empty, loading, table, time } from "../parts/widgets.js";

const TYPE = "mqtt.client";
const MOST_ROWS = 200;
/** By the number that the protocol gives them. @type {Map<unknown, string>} */
const VERSIONS = new Map([
  ["3", "3.1"],
  ["4", "3.1.1"],
]);

/** @type {View} */
export const mqttClients = {
  name: "mqtt-clients",
  title: "MQTT clients",
  about: "The devices that are connected to the broker.",
  group: "Room",
  type: TYPE,
  icon: "M7 7h10v10H7zM10 3v4m4-4v4m-4 10v4m4-4v4M3 10h4m-4 4h4m10-4h4m-4 4h4",
  count: ({ types }) => types.find(({ type }) => type === TYPE)?.entries ?? 0,
  render(context) {
    const { space, signal } = context;
    const { bar, pattern } = prefixSearch(context, "mqtt-clients", "id", "Client id starts with");
    const area = h("div", {}, loading());
    context.keepFresh(area, 2000, async () => {
      const { entries, next } = await run(space, "list", { type: TYPE, pattern, limit: MOST_ROWS }, signal);
      const total = next && (await run(space, "count", { type: TYPE, pattern }, signal)).count;
      const more = total && h("footer", {}, `These are ${MOST_ROWS} of ${number(total)}. Search to find another.`);
      show(area, entries.length > 0 ? clients(context, entries) : none(space, pattern !== undefined), more);
    });
    return [bar, card("Connected", null, area)];
  },
};

/** @param {string} space @param {boolean} isSearch */
function none(space, isSearch) {
  if (isSearch) return empty("No client id starts that way", "Ids are case-sensitive.");
  const command = h("code", {}, `tupled serve --mqtt ${space}`);
  return empty("No device is connected", ["With ", command, ", the server's port is also an MQTT broker."]);
}

/** @param {Context} context @param {Entry[]} entries */
function clients({ space }, entries) {
  const rows = entries.map((entry) => {
    const members = entry.data.members();
    return {
      entry,
      name: members.get("id")?.plain ?? entry.id,
      get: (/** @type {string} */ name) => members.get(name)?.plain,
    };
  });
  /** @type {Column<(typeof rows)[number]>[]} */
  const columns = [
    {
      title: "Client",
      kind: "wide",
      cell: ({ entry: { id }, name, get }) => [
        h("a", { href: link(space, "entry", { id }) }, name),
        h("small", {}, get("address")),
      ],
    },
    { title: "MQTT", kind: "minor", cell: ({ get }) => VERSIONS.get(get("version")) ?? get("version") },
    { title: "Session", kind: "minor", cell: ({ get }) => (get("persistent") === "true" ? "persistent" : "clean") },
    { title: "Keep alive", kind: "number minor", cell: ({ get }) => keepAlive(Number(get("keep_alive"))) },
    { title: "Connected", kind: "number", cell: ({ entry }) => time(entry.written_at) },
  ];
  rows.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  return table(columns, rows, ({ entry }) => entry.id);
}

/** @param {number} seconds */
function keepAlive(seconds) {
  return seconds > 0 ? span(seconds * 1000) : "off";
}
