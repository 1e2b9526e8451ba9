/** @import { Entry } from "../core/replies.js" */
/** @import { Context, View } from "./registry.js" */
import { request } from "../core/api.js";
import { h } from "../core/dom.js";
import { guarded } from "../core/guard.js";
import { Raw } from "../core/json.js";
import { configurationCards, removeButton, saveConfiguration } from "../parts/configuration.js";
import { check, editor, field, input, openDialog } from "../parts/forms.js";
import { readField } from "../parts/refusals.js";
import { button, card, copy, jsonLine } from "../parts/widgets.js";

const TYPE = "sys.action";
const USUAL_RATE = "60/1m";
const EXAMPLE = '[{"type":"bell.ring","data":{"door":"$.door"},"ttl":"1m"}]';

/** @type {View} */
export const actions = {
  name: "actions",
  title: "Actions",
  about: "Secret URLs that let a link, a button or a webhook write entries, with no token.",
  group: "Room",
  right: "admin",
  icon: "M13 3 5 14h6l-1 7 8-11h-6z",
  count: ({ types }) => types.find(({ type }) => type === TYPE)?.entries ?? 0,
  render: (context) =>
    configurationCards(context, TYPE, {
      add: "New action",
      none: "No actions yet",
      advice: "An action's URL can go in a wiki, on a QR code by the door, or into another service as its webhook.",
      card: actionCard,
      edit: openActionEditor,
    }),
};

/** @param {Context} context @param {Entry} entry */
function actionCard(context, entry) {
  const action = entry.data.members();
  const label = action.get("label")?.plain;
  const cause = h(
    "div",
    {},
    h("b", {}, action.get("get")?.text === "true" ? "GET or POST" : "POST"),
    ` or the button “${label ?? entry.key}”`,
    h("small", {}, `at most ${action.get("rate")?.plain ?? USUAL_RATE}`),
  );
  const writes = (action.get("write")?.items() ?? []).map((write) => {
    const rest = write.members();
    const [type, data] = [rest.get("type")?.plain, rest.get("data")];
    const options = new Map([...rest].filter(([name]) => name !== "type" && name !== "data"));
    return h(
      "div",
      {},
      h("b", {}, type),
      " ",
      jsonLine(data),
      options.size > 0 && h("small", {}, `with ${Raw.of(options).text}`),
    );
  });
  const buttons = [
    button("Edit", () => openActionEditor(context, entry)),
    button("New URL", () => openRenewal(context, entry)),
    removeButton(context, entry, "Its URL stops working. What it has already written stays."),
  ];
  const sides = [h("div", {}, h("h3", {}, "On"), cause), h("div", {}, h("h3", {}, "Write"), writes)];
  return card(
    entry.key,
    buttons,
    h("div", { class: "flow body" }, sides[0], h("span", { "aria-hidden": "true" }, "→"), sides[1]),
  );
}

/** Editing keeps the hash, and so the URL. @param {Context} context @param {Entry | undefined} old */
function openActionEditor(context, old) {
  const action = old?.data.members() ?? new Map();
  const name = input(old?.key, { name: "key", required: true, placeholder: "doorbell" });
  const label = input(action.get("label")?.plain, { placeholder: "Ring the bell" });
  const rate = input(action.get("rate")?.plain, { name: "rate", placeholder: USUAL_RATE });
  const writes = editor(action.get("write")?.pretty() ?? "", { name: "write", required: true, placeholder: EXAMPLE });
  const onGet = h("input", { type: "checkbox", checked: action.get("get")?.text === "true" });
  const submit = async () => {
    const write = readField(writes, (typed) => Raw.read(typed, "This"));
    const settings = {
      write: write?.isObject ? [write] : write,
      label: label.value.trim() || undefined,
      rate: rate.value.trim() || undefined,
      get: onGet.checked || undefined,
    };
    const key = name.value.trim();
    if (old) await saveConfiguration(context, TYPE, key, Raw.of({ ...settings, hash: action.get("hash") }), old);
    else await issue(context, key, { ...settings, replace: false });
  };
  openDialog(
    { title: old ? `Edit ${old.key}` : "New action", action: "Save", submit },
    h("div", { class: "fields" }, field("Name", name), field("Words on its button", label), field("Rate", rate)),
    field("Writes", writes, 'In "data", a string such as "$.door" stands for the caller\'s field of that name.'),
    check("Fire on GET too. A chat's preview of the link then fires it as well", onGet),
  );
}

/** @param {Context} context @param {Entry} entry */
function openRenewal(context, entry) {
  const { key = "" } = entry;
  const submit = () =>
    guarded(context.space, entry, ({ data }) =>
      issue(context, key, { ...Object.fromEntries(data.members()), hash: undefined }),
    );
  const effect = h("p", {}, "The present URL stops working, wherever it has been saved or printed.");
  openDialog({ title: `Give ${key} a new URL?`, action: "Replace the URL", danger: true, submit }, effect);
}

/** Has the server make the secret, and shows the URL. @param {Context} context @param {string} name @param {object} settings */
async function issue({ space, publicUrl, changed }, name, settings) {
  const options = { body: { name, ...settings }, isChange: true };
  const made = /** @type {{url: string, path: string}} */ (await request(`spaces/${space}/actions`, options));
  const url = publicUrl ? made.url : new URL(`.${made.path}`, location.href).href;
  changed();
  openDialog(
    { title: `The URL of ${name}` },
    h("p", {}, "Anyone who has it can fire the action. Copy it, since it cannot be shown again."),
    h("code", { class: "address" }, url),
    h(
      "div",
      {},
      button("Copy", () => copy(url)),
    ),
  );
}
