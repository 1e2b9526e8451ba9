/** @import { Column } from "../parts/widgets.js" */
/** @import { View } from "./registry.js" */
import { hasCode, request } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { counted, number } from "../core/format.js";
import { empty, loading, table } from "../parts/widgets.js";

/** @typedef {{address: string, role: string, up?: boolean, lag?: number, problem?: string}} Member */
/** @typedef {{leader: string | null, nodes: Member[], term?: number, position?: number, problem?: string}} Status */

/** @type {View} */
export const cluster = {
  name: "cluster",
  title: "Cluster",
  about: "Every node serves every client, for as long as a majority of them is up.",
  group: "Server",
  icon: "M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4",
  render({ signal, keepFresh }) {
    const area = h("section", { class: "card" }, loading());
    let isSingle = false;
    keepFresh(area, 1000, async () => {
      if (isSingle) return;
      try {
        show(area, describe(/** @type {Status} */ (await request("cluster", { signal }))));
      } catch (error) {
        if (!hasCode(error, "NOTFOUND")) throw error;
        isSingle = true;
        show(area, empty("This is a single server", "To outlive a machine, start three with --cluster A,B,C."));
      }
    });
    return area;
  },
};

/** @param {Member} member */
function health({ up }) {
  if (up === undefined) return h("span", { class: "muted" }, "unknown");
  return h("span", { class: "badge", "data-tone": up ? "ready" : "dead" }, up ? "up" : "down");
}

/** @type {Column<Member>[]} */
const COLUMNS = [
  { title: "Node", cell: ({ address }) => address },
  { title: "Role", cell: ({ role }) => (role === "leader" ? h("strong", {}, role) : role) },
  { title: "Health", cell: health },
  {
    title: "Lag",
    cell: ({ lag }) =>
      lag === undefined ? h("span", { class: "muted" }, "unknown") : `${counted(lag, "commit")} behind`,
  },
  { title: "Problem", kind: "wide", cell: ({ problem }) => problem ?? "" },
];

/** @param {Status} status */
function describe({ leader, nodes, term = 0, position = 0, problem = "" }) {
  const voters = nodes.filter(({ role }) => role !== "learner");
  const spare = voters.filter(({ up }) => up).length - Math.floor(voters.length / 2) - 1;
  const margin = spare > 0 ? `It can lose ${spare} more and go on.` : "It cannot lose another node.";
  return [
    leader === null && empty("No leader", problem),
    nodes.length > 0 && table(COLUMNS, nodes, ({ address }) => address),
    leader !== null && h("footer", {}, `Term ${number(term)}, commit ${number(position)}. ${margin}`),
  ];
}
