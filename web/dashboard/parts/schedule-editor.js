// The dialog that adds or changes a schedule, and the times at which one will tick.

/** @import { Entry } from "../core/replies.js" */
/** @import { Context } from "../views/registry.js" */
import { request } from "../core/api.js";
import { h, show } from "../core/dom.js";
import { relative } from "../core/format.js";
import { Raw } from "../core/json.js";
import { saveConfiguration } from "./configuration.js";
import { check, choice, editor, field, input, openDialog, TYPE_NAMES } from "./forms.js";
import { FieldError, readField } from "./refusals.js";
import { errorText } from "./widgets.js";

/** @typedef {{next?: string[], steps?: Raw, error?: string}} Preview */

/** The server blames an option of `write` by its name, and one field holds them all. */
const OPTIONS = "ttl delay priority on_conflict lane max_attempts to record_ttl time_limit backoff meta needs";
const ZONES = "time-zones";
const AS_READ = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium", timeZone: "UTC" });

/** Only the server reads cron lines. @param {unknown[]} schedules Their data. @param {AbortSignal} signal @returns {Promise<Preview[]>} */
export async function preview(schedules, signal) {
  const reply = await request("schedules/preview", { body: schedules, signal, read: (text) => text });
  return new Raw(String(reply)).items().map((one) => ({ ...JSON.parse(one.text), steps: one.members().get("steps") }));
}

/** Each is shown as the clock reads in the schedule's own zone. @param {string[]} times */
export function nextTimes(times) {
  const rows = times.map((time) => {
    const offset = /[+-]\d\d:\d\d$/.exec(time)?.[0] ?? "";
    const local = `${AS_READ.format(Date.parse(`${time.slice(0, 19)}Z`))} UTC${offset}`;
    return h("li", {}, h("time", { datetime: time }, local), h("span", {}, relative(time)));
  });
  return h("ol", { class: "ticks", "aria-label": "Next times" }, rows);
}

/** @param {Map<string, Raw>} schedule @param {AbortSignal} signal */
function timeFields(schedule, signal) {
  const when = input((schedule.get("cron") ?? schedule.get("every"))?.plain, {
    name: "cron every",
    required: true,
    class: "mono",
    placeholder: "30 2 * * *",
  });
  const zone = input(schedule.get("zone")?.plain, { name: "zone", list: ZONES, placeholder: "UTC" });
  const coming = h("div", { "aria-live": "polite" });
  const read = () => {
    const typed = when.value.trim().replace(/^every\s+/i, "");
    const isPeriod = /^[^@*]*[a-z][^@*]*$/i.test(typed) && typed.split(/\s+/).length < 5;
    return isPeriod ? { every: typed } : { cron: typed, zone: readField(zone, String) };
  };
  let latest = 0;
  const look = async () => {
    const [turn, timing] = [++latest, read()];
    zone.disabled = "every" in timing;
    const found = when.value.trim() ? await preview([timing], signal).catch(() => []) : [];
    const { next, error } = found[0] ?? {};
    if (turn === latest)
      show(coming, next && nextTimes(next), error && h("small", {}, errorText(error.replace(/^\w+: /, ""))));
  };
  when.oninput = zone.oninput = look;
  look();
  const zones = h(
    "datalist",
    { id: ZONES },
    Intl.supportedValuesOf("timeZone").map((value) => h("option", { value })),
  );
  const hint = "A cron line, or a duration such as 5m.";
  return {
    read,
    content: [h("div", { class: "fields" }, field("When", when, hint), field("Time zone", zone), zones), coming],
  };
}

/** The first entry has fields of its own. @param {Raw[]} writes */
function writeFields([first, ...others]) {
  const given = first?.members() ?? new Map();
  const extra = new Map([...given].filter(([name]) => name !== "type" && name !== "data"));
  const type = input(given.get("type")?.plain, {
    name: "type",
    required: true,
    list: TYPE_NAMES,
    placeholder: "job.report",
  });
  const data = editor(given.get("data")?.pretty() ?? "{}", { name: "data *", required: true });
  const options = input(extra.size > 0 ? Raw.of(extra).text : "", {
    name: OPTIONS,
    class: "mono",
    placeholder: '{"ttl":"1h"}',
  });
  const more = editor(others.length > 0 ? Raw.of(others).pretty() : "", {
    name: "*",
    placeholder: '[{"type": "job.backup", "data": {}}]',
  });
  /** @param {HTMLInputElement | HTMLTextAreaElement} control */
  const json = (control) => readField(control, (typed) => Raw.read(typed, "It"));
  const read = () => {
    const [set, rest] = [json(options), json(more)];
    if (set && !set.isObject) throw new FieldError(options, 'Write an object, such as {"ttl":"1h"}.');
    if (rest && !rest.text.startsWith("[")) throw new FieldError(more, "Write a list, in square brackets.");
    return [
      { type: type.value.trim(), data: json(data), ...Object.fromEntries(set?.members() ?? []) },
      ...(rest?.items() ?? []),
    ];
  };
  const content = [
    h(
      "fieldset",
      { "data-part": "write 1" },
      h("div", { class: "fields" }, field("Write type", type), field("Options", options)),
      field("Data", data, 'The string "$.time" stands for the time of the tick.'),
    ),
    h(
      "details",
      { open: others.length > 0, "data-part": "write 2" },
      h("summary", {}, "Write more entries at each tick"),
      field("More entries", more),
    ),
  ];
  return { read, content };
}

/** @param {Context} context @param {Entry | undefined} old */
export function openScheduleEditor(context, old) {
  const schedule = new Map([...(old?.data.members() ?? [])].filter(([, value]) => value.text !== "null"));
  const name = input(old?.key, { name: "key", required: true, placeholder: "nightly" });
  const written = schedule.get("write");
  const [times, writes] = [
    timeFields(schedule, context.signal),
    writeFields(written?.isObject ? [written] : (written?.items() ?? [])),
  ];
  /** @type {[string, string][]} */
  const makeUps = [
    ["once", "Write once"],
    ["skip", "Write nothing"],
    ["all", "Write for each"],
  ];
  const missed = choice(makeUps, schedule.get("missed")?.plain);
  const skips = h("input", { type: "checkbox", checked: schedule.get("overlap")?.plain === "skip" });
  const paused = h("input", { type: "checkbox", checked: schedule.get("paused")?.text === "true" });
  const submit = async () => {
    const data = {
      ...times.read(),
      write: writes.read(),
      missed: missed.value === "once" ? undefined : missed.value,
      overlap: skips.checked ? "skip" : undefined,
      paused: paused.checked || undefined,
    };
    await saveConfiguration(context, "sys.schedule", name.value.trim(), Raw.of(data), old);
  };
  openDialog(
    { title: old ? `Edit ${old.key}` : "New schedule", action: "Save", submit },
    h("div", { class: "fields" }, field("Name", name), field("After missed ticks", missed)),
    times.content,
    writes.content,
    check("Skip a tick while the last one's entries are still to be done", skips),
    check("Paused: write nothing", paused),
  );
}
