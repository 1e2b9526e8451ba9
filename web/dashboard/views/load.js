/** @import { Imported, Progress } from "../core/upload.js" */
/** @import { View } from "./registry.js" */
import { h, show } from "../core/dom.js";
import { bytes, entries, number } from "../core/format.js";
import { link } from "../core/route.js";
import { upload } from "../core/upload.js";
import { choice, field, form, input, TYPE_NAMES } from "../parts/forms.js";
import { meter } from "../parts/jobs.js";
import { clearRefusal, FieldError, showRefusal } from "../parts/refusals.js";
import { button, errorText, toast } from "../parts/widgets.js";

/** @type {Record<string, string>} */
const PHASES = { packing: "Packing", sending: "Sending", checking: "Checking every line", writing: "Writing" };
const FORMATS = ["CSV", "TSV", "JSON", "JSONL", "Turtle", "NTriples", "RDFXML", "JSONLD", "TriG", "NQuads"];

/** @type {View} */
export const load = {
  name: "load",
  title: "Load a file",
  about: "One entry for each row, record or graph. Nothing is written unless the whole file is sound.",
  group: "Space",
  right: "write",
  key: "i",
  icon: "M12 15V4m-4 4 4-4 4 4M4 15v5h16v-5",
  render({ space, signal, may, changed }) {
    const file = h("input", { type: "file", "aria-label": "File", required: true });
    const chosen = h("b", {}, "Drop a file here, or choose one");
    const kinds = h("span", { class: "muted" }, "CSV, TSV, JSON, JSON Lines or RDF, gzipped or not");
    file.onchange = () => {
      const [first] = file.files ?? [];
      show(chosen, first ? `${first.name}, ${bytes(first.size)}` : "Drop a file here, or choose one");
    };
    const [status, notes, fault] = [h("div", { class: "gauge", role: "status" }), h("div"), h("div")];
    const start = h("button", { class: "primary" }, "Load");
    let sending = new AbortController();
    const stop = button("Stop", () => sending.abort(), { hidden: true });

    const submit = async () => {
      const [first] = file.files ?? [];
      if (!first || start.disabled) return;
      start.disabled = true;
      if (!(await isReadable(first))) {
        [file.value, start.disabled] = ["", false];
        file.dispatchEvent(new Event("change"));
        show(status);
        return showRefusal(body, fault, `${first.name} has changed or moved since it was chosen. Choose it again.`);
      }
      const typed = [...new FormData(body)].map(([name, value]) => [name, String(value).trim()]);
      const options = new URLSearchParams(typed.filter(([, value]) => value));
      let written = 0;
      /** @param {Progress} progress */
      const progress = ({ phase, done, total }) => {
        written = phase === "writing" ? done : 0;
        const amount =
          phase === "writing" ? `${number(done)} of ${entries(total)}` : `${Math.floor((100 * done) / total)}%`;
        show(
          status,
          h("div", { class: "row apart" }, PHASES[phase], h("span", {}, amount)),
          meter(done, total, "Progress", "load"),
        );
      };
      /** @param {string} text */
      const note = (text) => notes.append(h("p", { class: "reason" }, errorText(inOwnWords(body, text))));
      sending = new AbortController();
      stop.hidden = false;
      clearRefusal(body, fault);
      show(notes);
      progress({ phase: "sending", done: 0, total: 1 });
      // It goes on if the user turns to another view, and then reports in passing.
      try {
        const outcome = sentence(await upload(space, first, options, { progress, note }, sending.signal));
        const all = link(space, "entries", { type: options.get("type") });
        show(status, h("p", { class: "verdict" }, outcome, " ", may("read") && h("a", { href: all }, "Show them")));
        if (signal.aborted) toast(`${first.name}: ${outcome}`);
      } catch (error) {
        const doubt = "A batch of up to 1,000 more may have been on its way.";
        show(
          status,
          (sending.signal.aborted || written > 0) &&
            `Stopped after ${entries(written)}. ${sending.signal.aborted ? doubt : ""}`,
        );
        if (!sending.signal.aborted) showRefusal(body, fault, refusal(body, error));
        if (signal.aborted) toast(errorText(error));
      }
      [start.disabled, stop.hidden] = [false, true];
      changed();
    };
    const drop = h("div", { class: "drop" }, chosen, kinds, file);
    const body = form(
      { class: "card stack loader" },
      submit,
      drop,
      optionFields(),
      h("div", { class: "row" }, start, stop),
      status,
      notes,
      fault,
    );
    return body;
  },
};

/** A browser lets a page read a file only as it was when it was chosen. @param {File} file */
function isReadable(file) {
  return file
    .slice(0, 1)
    .arrayBuffer()
    .then(
      () => true,
      () => false,
    );
}

/** Each is named for an option of `tupled import`. */
function optionFields() {
  /** @param {string} label @param {string} name @param {string} placeholder @param {string} [hint] */
  const text = (label, name, placeholder, hint) =>
    field(label, input("", { name, placeholder, list: name === "type" && TYPE_NAMES }), hint);
  /** @param {string} label @param {string} name @param {[string, string][]} choices */
  const pick = (label, name, choices) => field(label, choice(choices, "", { name }));
  const rare = [
    pick("Format", "format", [
      ["", "As the file says"],
      ...FORMATS.map((name) => /** @type {[string, string]} */ ([name.toLowerCase(), name])),
    ]),
    pick("Decimal mark", "decimal", [
      ["", "As the file says"],
      ["point", "Point"],
      ["comma", "Comma"],
    ]),
    text("Text columns", "text", "postcode,version"),
    text("Header line", "header_line", "found by itself"),
    pick("If a key is in use", "on_conflict", [
      ["", "Replace the entry"],
      ["keep", "Keep the entry"],
      ["error", "Refuse the file"],
    ]),
    text("Time to live", "ttl", "such as 7d"),
    text("Keep records for", "record_ttl", "such as 1d"),
    text("Graph", "graph", "an IRI, for RDF"),
  ];
  return [
    h(
      "div",
      { class: "fields" },
      text("Type", "type", "job.resize", "Leave it empty for RDF, or for what tupled export wrote."),
      text("Key field", "key_field", "none", "With one, loading again replaces and does not double."),
    ),
    h("details", {}, h("summary", {}, "Options"), h("div", { class: "fields" }, rare)),
  ];
}

/** @param {Element} within @param {string} name */
function controlFor(within, name) {
  const control = within.querySelector(`[name="${name.replaceAll("-", "_")}"]`);
  return control instanceof HTMLInputElement || control instanceof HTMLSelectElement ? control : undefined;
}

const FLAG = /--([a-z-]+)(?: <[A-Z]+>)?/g;

/** The importer speaks of flags, which are fields here. @param {Element} within @param {string} message */
function inOwnWords(within, message) {
  return message.replace(FLAG, (flag, name) => {
    const label = controlFor(within, name)?.labels?.[0]?.textContent;
    return label ? `“${label}”` : flag;
  });
}

/** Blames the field that would mend it. @param {Element} within @param {unknown} error */
function refusal(within, error) {
  const message = error instanceof Error ? error.message : String(error);
  const named = [...message.matchAll(FLAG), ...message.matchAll(/: (ttl|record_ttl|graph): |is not a (type);/g)];
  const names = [
    ...named.map(([, name, other]) => name ?? other ?? ""),
    /to be its key/.test(message) ? "key_field" : "",
  ];
  const control = names.map((name) => controlFor(within, name)).find(Boolean);
  return control ? new FieldError(control, inOwnWords(within, message)) : error;
}

/** @param {Imported} imported */
function sentence({ count, kept, consumed, expired }) {
  const others = [
    kept && ` ${number(kept)} had a key that was in use.`,
    consumed && ` Rules consumed ${number(consumed)}.`,
    expired && ` ${number(expired)} had expired.`,
  ];
  return `Loaded ${entries(count)}.${others.filter(Boolean).join("")}`;
}
