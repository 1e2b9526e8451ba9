// The dialog that adds a link.

/** @import { Context } from "../views/registry.js" */
import { run } from "../core/api.js";
import { h } from "../core/dom.js";
import { readPattern } from "../core/pattern.js";
import { check, field, input, openDialog, TYPE_NAMES } from "./forms.js";
import { FieldError, readField } from "./refusals.js";
import { toast } from "./widgets.js";

/** A type and a pattern, for `forward` or `mirror`. @param {string} part @param {string} label */
function selection(part, label) {
  const type = input("", { name: "type", list: TYPE_NAMES });
  const pattern = input("", { name: "pattern", class: "mono", placeholder: "any" });
  return {
    type,
    fields: [field(`${label} type`, type), field(`${label} pattern`, pattern)],
    read() {
      const given = { type: readField(type, String), pattern: readField(pattern, readPattern) };
      if (given.pattern && !given.type) throw new FieldError(type, `Name the type to ${part}; * is every type.`);
      return given.type ? given : undefined;
    },
  };
}

/** @param {Context} context */
export function openLinkEditor({ space, changed }) {
  const name = input("", { name: "key", required: true, placeholder: "office" });
  const url = input("", { name: "url", required: true, class: "mono", placeholder: "tupled://office:8875/main" });
  const token = input("", { name: "token", type: "password", autocomplete: "new-password" });
  const share = input("", { name: "share", placeholder: "all" });
  const [forward, mirror] = [selection("forward", "Forward"), selection("mirror", "Mirror")];
  const into = input("", { name: "into *" });
  const allowMemory = h("input", { type: "checkbox" });
  const submit = async () => {
    const [forwarded, mirrored, copy] = [forward.read(), mirror.read(), readField(into, String)];
    if (mirrored && !copy) throw new FieldError(into, "Name the space here that is to hold the copy.");
    const data = {
      url: url.value.trim(),
      token: readField(token, String),
      share: readField(share, (typed) => typed.split(/[\s,]+/).filter(Boolean)),
      forward: forwarded && [forwarded],
      mirror: copy && { into: copy, ...mirrored },
      allow_memory: allowMemory.checked || undefined,
    };
    const key = name.value.trim();
    await run(space, "write", { type: "sys.link", key, data, on_conflict: "error" });
    toast(`Added ${key}.`);
    changed();
  };
  openDialog(
    { title: "Add a link", action: "Add", submit },
    h(
      "div",
      { class: "fields" },
      field("Name", name),
      field("Share", share, "The only types that may cross, with commas."),
    ),
    field("URL", url, "This server dials it. Use tupleds:// for TLS, and commas between a cluster's hosts."),
    field("Token", token, "If the other side asks for one. It is never shown again."),
    h(
      "details",
      {},
      h("summary", {}, "Forward entries to the other side, or mirror its entries here"),
      h("div", { class: "fields", "data-part": "forward" }, forward.fields),
      check("Forward even to a space that is kept only in memory", allowMemory),
      h("div", { class: "fields", "data-part": "mirror" }, mirror.fields, field("Mirror into space", into)),
    ),
  );
}
