// Limits and schedules.

import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../../clients/typescript/test/support/server.js";
import { hold, submit } from "./farm.js";
import { visit } from "./site.js";

const saved = async (api, type) => (await api("list", { type })).entries;

test("a limit is made, shows its use, and is paused, edited and removed", async (t) => {
  const { page, api, open, sees, press, confirm, dialog, rows } = await visit(t);
  const ids = [];
  for (const customer of ["acme", "acme", "acme", "hooli"]) ids.push(await submit(api, "job", { customer }));
  await open("limits");
  await press("New limit");
  const typed = { Name: "tenants", Type: "job", "Most at once": "2", Rate: "often", "For each": "customer" };
  for (const [label, text] of Object.entries(typed)) await dialog.getByLabel(label, { exact: true }).fill(text);
  await press("Save");
  await sees(/^Rate: .*100\/1m/, dialog);
  assert.equal(await dialog.getByLabel("For each").inputValue(), "customer");
  await dialog.getByLabel("Rate").fill("50/1h");
  await confirm("Save");

  for (const id of ids.slice(0, 2)) await hold(api, id);
  await until(async () => (await rows.allTextContents()).join() === "acme2 of 21,hooli0 of 21");
  await sees("2 of 50 in 1h");
  await press("Pause");
  await sees("paused", page.locator("main h2"));
  assert.equal(await hold(api, ids[3]), null);
  await press("Resume");
  await until(() => hold(api, ids[3]));

  await page.getByRole("button", { name: "Pause" }).waitFor();
  await press("Edit");
  await dialog.getByLabel("Most at once").fill("3");
  await confirm("Save");
  const [{ data }] = await saved(api, "sys.limit");
  assert.deepEqual(data, { type: "job", by: "data.customer", running: 3, rate: "50/1h" });
  await sees("2 of 3");
  await press("Remove");
  await confirm("Remove");
  await sees("No limits yet");
});

test("a schedule shows its next times as it is typed, runs now, and keeps its entry when edited", async (t) => {
  const { page, api, open, sees, press, confirm, dialog } = await visit(t);
  await open("schedules");
  await press("New schedule");
  const typed = { Name: "yearly", When: "30 2 1 1 *", "Time zone": "Asia/Kolkatta", "Write type": "report" };
  for (const [label, text] of Object.entries(typed)) await dialog.getByLabel(label, { exact: true }).fill(text);
  await dialog.getByLabel("Data").fill('{"at": "$.time", "n": 9007199254740993}');
  await press("Save");
  await sees(/^Time zone: .*IANA/, dialog);
  await dialog.getByLabel("Time zone").fill("Asia/Kolkata");
  await sees(/^1 Jan \d+, 02:30:00 UTC\+05:30$/, dialog);
  await confirm("Save");
  await until(async () => (await page.getByRole("list", { name: "Next times" }).locator("li").count()) === 3);

  await press("Run now");
  await confirm("Run");
  const [report, ...others] = await saved(api, "report");
  assert.ok(others.length === 0 && Math.abs(Date.parse(report.data.at) - Date.parse(report.written_at)) < 60_000);
  await page.getByRole("link", { name: "Show" }).click();
  await sees("9007199254740993");

  await open("schedules");
  const [before] = await saved(api, "sys.schedule");
  await press("Edit");
  await dialog.getByLabel("When").fill("90d");
  await confirm("Save");
  await sees("Every 90d");
  await press("Pause");
  await sees("until it is resumed");
  const [{ id, data }] = await saved(api, "sys.schedule");
  assert.deepEqual([id, Object.keys(data)], [before.id, ["every", "write", "paused"]]);
});
