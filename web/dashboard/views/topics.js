/** @import { Entry } from "../core/replies.js" */
/** @import { Branch } from "../parts/topic-tree.js" */
/** @import { Column } from "../parts/widgets.js" */
/** @import { Context, View } from "./registry.js" */
import { hasCode, run } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { bytes, counted, number } from "../core/format.js";
import { guarded } from "../core/guard.js";
import { Raw } from "../core/json.js";
import { check, editor, field, input, openDialog } from "../parts/forms.js";
import { prefixSearch } from "../parts/prefix-search.js";
import { MOST_TOPICS, TopicTree } from "../parts/topic-tree.js";
import { badge, button, card, empty, icon, jsonLine, loading, table, time, toast } from "../parts/widgets.js";

const TYPE = "mqtt.message";
const PAGE = 1000;
const MOST_PAGES = 6;
const MOST_ROWS = 500;

/** @type {View} */
export const topics = {
  name: "topics",
  title: "Topics",
  about: "The last MQTT message on each topic, while you watch.",
  group: "Room",
  type: TYPE,
  icon: "M4 5h8M7 5v14h5m-5-7h5m3 0h5m-5 7h5",
  render(context) {
    const { bar, pattern } = prefixSearch(context, "topics", "topic", "Topic starts with");
    const area = h("div", { class: "topics" }, loading());
    const tree = new TopicTree();
    const listen = listener(context, pattern, tree);
    let hasSkipped = false;
    const draw = () => {
      const rows = tree.visible();
      const notes = [
        hasSkipped && "Messages came faster than this page reads them, so some were skipped.",
        tree.isFull && `This page keeps the first ${number(MOST_TOPICS)} topics.`,
        rows.length > MOST_ROWS && `Only ${MOST_ROWS} rows are shown.`,
      ].filter(Boolean);
      const note = notes.length > 0 && h("footer", {}, `${notes.join(" ")} Search to narrow it down.`);
      const shown = table(columns(context, tree, draw), rows.slice(0, MOST_ROWS), ({ path }) => path);
      show(area, rows.length > 0 ? shown : none(context.space), note);
    };
    context.keepFresh(area, 1000, async () => {
      if (!(await listen())) hasSkipped = true;
      draw();
    });
    const publish = context.may("write", TYPE) && button("Publish", () => openPublisher(context, ""));
    return [bar, card("Tree", publish, area)];
  },
};

/**
 * Gives a function that brings the tree up to date, and says whether it could do so without skipping messages.
 * @param {Context} context @param {object | undefined} pattern @param {TopicTree} tree
 */
function listener({ space, signal }, pattern, tree) {
  /** @type {{current?: true, after?: string}} */
  let from = { current: true };
  let isListed = false;
  return async () => {
    try {
      for (let page = 0; page < MOST_PAGES; page++) {
        const { events, cursor } = await run(space, "follow", { type: TYPE, pattern, limit: PAGE, ...from }, signal);
        from = { after: cursor };
        for (const change of events) tree.hear(change);
        isListed ||= events.some(({ event }) => event === "synced");
        if (isListed && events.length < PAGE) return true;
      }
    } catch (error) {
      if (!hasCode(error, "TOOOLD")) throw error;
    }
    // Going on from the present shows fresher values than catching up would.
    from = {};
    isListed = true;
    return false;
  };
}

/** @param {string} space */
function none(space) {
  const command = h("code", {}, `tupled serve --mqtt ${space}`);
  return empty("No messages", ["With ", command, ", what devices publish appears here."]);
}

/** @param {Context} context @param {TopicTree} tree @param {() => void} draw @returns {Column<Branch>[]} */
function columns(context, tree, draw) {
  /** @param {Branch} branch */
  const level = (branch) => {
    const toggle = () => {
      tree.toggle(branch);
      draw();
    };
    const name = branch.name || h("i", { class: "muted" }, "empty");
    const opener = { type: "button", class: "plain", "aria-expanded": String(tree.isOpen(branch)), onclick: toggle };
    const indent = Array.from({ length: branch.depth }, () => h("span", { class: "indent" }));
    const label =
      branch.beneath > 0 ? h("button", opener, icon("m9 6 6 6-6 6"), name) : h("span", { class: "leaf" }, name);
    return h("div", { class: "level", title: branch.path }, indent, label);
  };
  /** @param {Branch} branch */
  const value = ({ topic, beneath }) => {
    if (!topic) return h("span", { class: "muted" }, counted(beneath, "topic"));
    return topic.value ? jsonLine(topic.value) : bytes(Number(Reflect.get(topic.last, "body_size") ?? 0));
  };
  /** @param {Branch} branch */
  const actions = ({ path, topic }) => [
    topic?.retained && context.may("take", TYPE) && clearButton(context, path, topic.retained),
    topic && context.may("write", TYPE) && button("Publish", () => openPublisher(context, path), { class: "minor" }),
  ];
  return [
    { title: "Topic", kind: "name", cell: level },
    { title: "Value", kind: "wide", cell: value },
    { title: "", kind: "minor", cell: ({ topic }) => topic?.retained && badge("retained") },
    { title: "Heard", kind: "number minor", cell: ({ topic }) => time(topic?.last.written_at) },
    { title: "", kind: "actions", cell: actions },
  ];
}

/** @param {Context} context @param {string} topic @param {Entry} retained */
function clearButton({ space, changed }, topic, retained) {
  const submit = async () => {
    await guarded(space, retained, ({ id, version }) => run(space, "delete", { id, if_version: version }));
    changed();
  };
  const ask = () =>
    openDialog(
      { title: `Clear ${topic}?`, action: "Clear", danger: true, submit },
      h("p", { class: "quote" }, jsonLine(retained.data.members().get("value") ?? retained.data)),
      h("p", {}, "New subscribers will not get this retained message."),
    );
  return button("Clear", ask);
}

/** @param {Context} context @param {string} suggested */
function openPublisher({ space, changed }, suggested) {
  const topic = input(suggested, { required: true, class: "mono", placeholder: "hall/lamp/set" });
  const payload = editor("", { required: true });
  const retain = h("input", { type: "checkbox" });
  const submit = async () => {
    if (/[+#]/.test(topic.value)) throw new Error("A message's topic cannot have the wildcards + and #.");
    const data = { topic: topic.value, path: topic.value.split("/"), value: jsonOrText(payload.value) };
    await run(space, "write", {
      type: TYPE,
      data,
      ...(retain.checked ? { key: topic.value, ttl: "forever" } : { ttl: "30s" }),
    });
    toast(`Published to ${topic.value}.`);
    changed();
  };
  openDialog(
    { title: "Publish a message", action: "Publish", submit },
    field("Topic", topic),
    field("Payload", payload, "JSON, or any text."),
    check("Retain it for new subscribers", retain),
  );
}

/** @param {string} payload */
function jsonOrText(payload) {
  try {
    const json = Raw.read(payload, "The payload");
    // A value that is a string is published without its quotes.
    return json.text.startsWith('"') ? payload : json;
  } catch {
    return payload;
  }
}
