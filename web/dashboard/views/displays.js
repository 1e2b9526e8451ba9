/** @import { Entry } from "../core/replies.js" */
/** @import { Column } from "../parts/widgets.js" */
/** @import { Context, View } from "./registry.js" */
import { run } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { who } from "../core/format.js";
import { guarded } from "../core/guard.js";
import { link } from "../core/route.js";
import { editor, field, input, openDialog } from "../parts/forms.js";
import { button, card, empty, loading, table, time, toast } from "../parts/widgets.js";

const SCREEN = "display.screen";
const SHOW = "display.show";
const MOST_ROWS = 500;

/** @type {View} */
export const displays = {
  name: "displays",
  title: "Displays",
  about: "Browsers that are left open on a screen, and show what they are sent.",
  group: "Room",
  type: SCREEN,
  icon: "M3 5h18v11H3zM8 20h8m-4-4v4",
  count: ({ types }) => types.find(({ type }) => type === SCREEN)?.entries ?? 0,
  render(context) {
    const open = h("div", {}, loading());
    const sent = h("div", {}, loading());
    /** @param {string} type */
    const list = async (type) => (await run(context.space, "list", { type, limit: MOST_ROWS }, context.signal)).entries;
    context.keepFresh(open, 1000, async () => {
      const [screens, shows] = await Promise.all([list(SCREEN), list(SHOW)]);
      show(open, screenTable(context, screens, shows));
      show(sent, showTable(context, shows));
    });
    const send = context.may("write", SHOW) && button("Send", () => openSender(context, ""));
    return [
      card(
        "Open",
        button("Add a display", () => openAddress(context)),
        open,
      ),
      card("Sent", send, sent),
    ];
  },
};

/** @param {Context} context @param {Entry[]} screens @param {Entry[]} shows */
function screenTable(context, screens, shows) {
  if (screens.length === 0)
    return empty("No display is open", "Any browser can be one: a television's, or a tablet's.");
  /** @param {Entry} screen @param {string} name */
  const get = (screen, name) => screen.data.members().get(name)?.plain;
  /** @param {Entry} screen */
  const showing = (screen) => {
    const entry = shows.find(({ id }) => id === get(screen, "showing"));
    const problem = get(screen, "problem");
    const what = entry ? summary(context, entry) : (get(screen, "showing") ?? h("span", { class: "muted" }, "nothing"));
    return [what, problem && h("small", { class: "failure" }, problem)];
  };
  /** @param {Entry} screen */
  const send = ({ key = "" }) => context.may("write", SHOW) && button("Send", () => openSender(context, key));
  /** @type {Column<Entry>[]} */
  const columns = [
    { title: "Display", kind: "name", cell: ({ key }) => h("b", {}, key) },
    { title: "Showing", kind: "wide", cell: showing },
    {
      title: "Size",
      kind: "number minor",
      cell: (screen) => `${get(screen, "width") ?? "?"} × ${get(screen, "height") ?? "?"}`,
    },
    { title: "Heard", kind: "number minor", cell: (screen) => time(screen.written_at) },
    { title: "", kind: "actions", cell: send },
  ];
  screens.sort((a, b) => (a.key ?? "").localeCompare(b.key ?? "", "en", { numeric: true }));
  return table(columns, screens, ({ id }) => id);
}

/** @param {Context} context @param {Entry[]} shows */
function showTable(context, shows) {
  if (shows.length === 0)
    return empty("Nothing has been sent", h("code", {}, "tupled display front https://example.org"));
  /** @param {Entry} entry */
  const withdraw = (entry) => {
    const submit = async () => {
      await guarded(context.space, entry, ({ id, version }) =>
        run(context.space, "delete", { id, if_version: version }),
      );
      context.changed();
    };
    const effect = h("p", {}, "Displays that show it go back to what they were sent before, if that is still there.");
    const what = h("p", { class: "quote" }, h("b", {}, audience(entry)), " ", gist(entry));
    return button("Withdraw", () => openDialog({ title: "Withdraw this?", action: "Withdraw", submit }, what, effect));
  };
  /** @type {Column<Entry>[]} */
  const columns = [
    { title: "To", kind: "name", cell: audience },
    { title: "Content", kind: "wide", cell: (entry) => summary(context, entry) },
    { title: "Sent", kind: "number minor", cell: (entry) => time(entry.written_at) },
    { title: "Ends", kind: "number minor", cell: (entry) => time(entry.expires_at) ?? "never" },
    { title: "", kind: "actions", cell: (entry) => context.may("take", SHOW) && withdraw(entry) },
  ];
  shows.sort((a, b) => Date.parse(b.written_at) - Date.parse(a.written_at));
  return table(columns, shows, ({ id }) => id);
}

/** @param {Entry} entry */
function audience({ to }) {
  return who(to).replace(/^device /, "") || "every display";
}

/** @param {Entry} entry */
function gist({ id, data, content_type: type }) {
  return (data.given("url") ?? data.given("text") ?? data.given("file"))?.plain.slice(0, 200) || type || id;
}

/** @param {Context} context @param {Entry} entry */
function summary({ space }, entry) {
  return h("a", { href: link(space, "entry", { id: entry.id }) }, gist(entry));
}

/** @param {Context} context */
function openAddress({ space, publicUrl }) {
  const name = input("", { placeholder: "front" });
  const address = h("a", { class: "address mono", target: "_blank" });
  name.oninput = () => {
    const url = new URL("display", publicUrl ? `${publicUrl}/` : location.href);
    url.searchParams.set("device", name.value.trim() || name.placeholder);
    if (space !== "main") url.searchParams.set("space", space);
    address.href = address.textContent = url.href;
  };
  name.dispatchEvent(new Event("input"));
  openDialog(
    { title: "Add a display" },
    field("Name", name),
    h("p", {}, "Leave this page open on its screen."),
    address,
  );
}

/** It writes what `tupled display` does. @param {Context} context @param {string} suggested */
function openSender({ space, changed }, suggested) {
  const name = input(suggested, { required: true, placeholder: "front" });
  const content = editor("");
  const picture = h("input", { type: "file", accept: "image/*" });
  const ttl = input("", { name: "ttl", placeholder: "until it is replaced" });
  const submit = async () => {
    const [device, text, file, lasts] = [name.value.trim(), content.value.trim(), picture.files?.[0], ttl.value.trim()];
    if (Boolean(text) === Boolean(file)) throw new Error("Give either an address or text, or an image.");
    const what = file
      ? { data: { file: file.name }, content_type: file.type || undefined, body: await base64(file) }
      : { data: /^https?:\/\/\S*$/i.test(text) ? { url: text } : { text } };
    const stay = lasts ? { ttl: lasts } : { key: device, ttl: "forever" };
    await run(space, "write", { type: SHOW, to: { device }, ...what, ...stay });
    toast(`Sent to ${device}.`);
    changed();
  };
  openDialog(
    { title: "Send to a display", action: "Send", submit },
    h("div", { class: "fields" }, field("Display", name), field("Show it for", ttl)),
    field("Web address or text", content),
    field("Or an image", picture),
  );
}

/** @param {File} file @returns {Promise<string>} */
function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).replace(/^[^,]*,/, ""));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
