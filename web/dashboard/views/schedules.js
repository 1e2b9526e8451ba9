/** @import { Entry } from "../core/replies.js" */
/** @import { Preview } from "../parts/schedule-editor.js" */
/** @import { Context, View } from "./registry.js" */
import { run } from "../core/api.js";
import { h } from "../core/dom.js";
import { entries } from "../core/format.js";
import { link } from "../core/route.js";
import { removeButton } from "../parts/configuration.js";
import { openDialog } from "../parts/forms.js";
import { nextTimes, openScheduleEditor, preview } from "../parts/schedule-editor.js";
import { isPaused, pauseButton, settingsPage } from "../parts/settings-pages.js";
import { button, card, jsonLine, problem, toast } from "../parts/widgets.js";

/** @type {View} */
export const schedules = {
  name: "schedules",
  title: "Schedules",
  about: "Entries that are written at set times, once for each tick.",
  group: "Configure",
  key: "u",
  icon: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM12 8v4l3 2",
  count: ({ types }) => types.find(({ type }) => type === "sys.schedule")?.entries ?? 0,
  render(context) {
    const advice = "A schedule writes a job by a cron line, in any time zone, or every so often.";
    return settingsPage(
      context,
      "schedule",
      advice,
      () => openScheduleEditor(context, undefined),
      async (all, draw) => {
        const previews = await preview(
          all.map(({ data }) => data),
          context.signal,
        );
        draw(all.map((entry, at) => scheduleCard(context, entry, previews[at])));
      },
    );
  },
};

/** @param {Entry} entry */
function writes({ data }) {
  return (data.members().get("write")?.items() ?? []).map((write) => {
    const members = write.members();
    return h("p", { class: "quote" }, h("b", {}, members.get("type")?.plain), " ", jsonLine(members.get("data")));
  });
}

/** @param {Context} context @param {Entry} entry @param {Preview | undefined} coming */
function scheduleCard(context, entry, coming) {
  const schedule = entry.data.members();
  const [cron, zone, every, overlap] = ["cron", "zone", "every", "overlap"].map((name) => schedule.get(name)?.plain);
  const when = cron ? [h("code", { class: "cron" }, cron), ` in ${zone ?? "UTC"}`] : [`Every ${every}`];
  const body = h(
    "div",
    { class: "body" },
    h("p", {}, when, overlap === "skip" && ", unless the last one is still to be done"),
    isPaused(entry)
      ? h("p", { class: "muted" }, "It writes nothing until it is resumed.")
      : nextTimes(coming?.next ?? []),
    writes(entry),
  );
  const title = [entry.key, " ", isPaused(entry) && h("span", { class: "badge", "data-tone": "held back" }, "paused")];
  const actions = [
    button("Run now", () => askToRun(context, entry)),
    pauseButton(context, entry),
    button("Edit", () => openScheduleEditor(context, entry)),
    removeButton(context, entry, "It ticks no more. What it has already written stays."),
  ];
  const whole = card(title, actions, body, entry.error && problem(entry.error));
  whole.dataset.key = entry.id;
  return whole;
}

/** It writes what the dialog shows, even if the schedule changes meanwhile. @param {Context} context @param {Entry} entry */
function askToRun({ space, signal, changed }, entry) {
  const submit = async () => {
    const [now] = await preview([entry.data], signal);
    if (!now?.steps) throw new Error(now?.error);
    const ids = ((await run(space, "atomic", { steps: now.steps })) ?? []).flatMap(({ id }) => id ?? []);
    toast(
      `Wrote ${entries(ids.length)}.`,
      ids[0] ? { label: "Show", href: link(space, "entry", { id: ids[0] }) } : undefined,
    );
    changed();
  };
  const effect = h("p", {}, "This writes the following, and leaves the schedule's ticks as they are.");
  openDialog({ title: `Run ${entry.key} now?`, action: "Run", submit }, effect, writes(entry));
}
