// An action hits what was shown, and nothing else.

import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../../clients/typescript/test/support/server.js";
import { visit, writes } from "./site.js";

async function kill(api, count) {
  for (const { claim } of await api("claim", { type: "job", limit: count })) await api("fail", { claim, retry: false });
}

for (const action of ["Delete", "Resubmit"]) {
  test(`${action} spares a job that was claimed after it was shown, and says who has it`, async (t) => {
    const { api, open, press, sees, dialog } = await visit(t);
    const { id } = await api("write", { type: "job", data: {} });
    await open(`entry?id=${id}`);
    await press(action);
    const { claim } = await api("claim", { type: "job", lease: "10m", as: { app: "worker-7" } });
    await press(action, dialog);
    await sees("claimed by app worker-7", dialog.getByRole("alert"));
    assert.ok((await api("renew", { claim })).lease_until);
  });
}

test("Take spares an entry that was replaced after it was shown", async (t) => {
  const { api, open, press, sees, dialog } = await visit(t);
  const { id } = await api("write", { type: "job", key: "k", data: { n: 1 } });
  await open(`entry?id=${id}`);
  await press("Take");
  await api("write", { type: "job", key: "k", data: { n: 2 } });
  await press("Take", dialog);
  await sees('{"n":2}', dialog.getByRole("alert"));
  assert.equal((await api("show", { id })).state, "ready");
});

test("neither Write nor Resubmit overwrites a key unless told to", async (t) => {
  const { api, open, press, confirm, sees, dialog } = await visit(t);
  const { id } = await api("write", { type: "job", key: "taken", data: { n: 1 } });
  const other = await api("write", { type: "job", key: "other", data: { n: 2 } });
  await open(`entry?id=${other.id}`);
  for (const [opener, action] of [
    ["Resubmit", "Resubmit"],
    ["Duplicate", "Write"],
  ]) {
    await press(opener);
    await dialog.locator("details").evaluate((details) => details.setAttribute("open", ""));
    await dialog.getByLabel("Key", { exact: true }).fill("taken");
    await press(action, dialog);
    await sees(`Key: The entry ${id} has this one already`, dialog);
    assert.equal((await api("show", { id })).data.n, 1);
    if (action === "Resubmit") await confirm("Back");
  }
  await dialog.getByLabel("Replace an entry").check();
  await confirm("Write");
  assert.equal((await api("show", { id })).data.n, 2);
});

test("Resubmit keeps the delay, the time to live and the writer", async (t) => {
  const { api, open, press, confirm } = await visit(t);
  const { id } = await api("write", { type: "job", data: {}, delay: "26h10m", ttl: "50h10m", as: { app: "cron" } });
  const before = await api("show", { id });
  await open(`entry?id=${id}`);
  await press("Resubmit");
  await confirm("Resubmit");
  const [after] = (await api("list", { type: "job" })).entries;
  assert.notEqual(after.id, id);
  assert.deepEqual([after.state, after.from], ["delayed", { app: "cron" }]);
  for (const time of ["ready_at", "expires_at"]) {
    assert.ok(Math.abs(Date.parse(after[time]) - Date.parse(before[time])) < 1000, time);
  }
});

test("a double click on Retry retries one entry, though the next has slid under the pointer", async (t) => {
  const { page, api, open, rows } = await visit(t);
  await api(
    "atomic",
    writes(3, (n) => ({ type: "job", data: { n } })),
  );
  await kill(api, 3);
  await open("entries?state=dead");
  await rows.first().getByRole("button", { name: "Retry" }).click();
  await until(async () => (await rows.count()) === 2);
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  // A later action has been answered, so an earlier one would have been too.
  await rows.last().getByRole("button", { name: "Retry" }).click();
  await until(async () => (await api("count", { type: "job", pattern: { n: 2 }, state: "ready" })).count);
  assert.equal((await api("count", { type: "job", state: "dead" })).count, 1);
});

test("Purge removes only what it counted, and not what came or died since", async (t) => {
  const { api, open, press, confirm, sees } = await visit(t);
  await api(
    "atomic",
    writes(3, (n) => ({ type: "job", data: { n } })),
  );
  const { claim } = await api("claim", { type: "job", lease: "10m" });
  await kill(api, 2);
  await open("entries?state=dead");
  await press("Purge…");
  await sees("Purge 2 entries?");
  await api("fail", { claim, retry: false });
  await api("write", { type: "job", data: { n: 3 } });
  await kill(api, 1);
  await confirm("Purge");
  assert.deepEqual(
    (await api("list", { type: "job" })).entries.map(({ data }) => data.n),
    [0, 3],
  );
});

test("Purge heeds a pattern that is typed but not yet searched for", async (t) => {
  const { page, api, open, press, confirm, sees } = await visit(t);
  await api(
    "atomic",
    writes(5, (n) => ({ type: "job", data: { n } })),
  );
  await open("entries");
  await page.getByLabel("Pattern").fill("n<");
  await press("Purge…");
  await sees("Pattern: Write the pattern as JSON");
  await page.getByLabel("Pattern").fill("n<2");
  await press("Purge…");
  await sees("Purge 2 entries?");
  await confirm("Purge");
  assert.equal((await api("count", { type: "job" })).count, 3);
});

test("Resubmit keeps a key and a lane that hold a line break", async (t) => {
  const { api, open, press, confirm } = await visit(t);
  const { id } = await api("write", { type: "job", data: {}, key: "cat.png\n", lane: "acme\r" });
  await open(`entry?id=${id}`);
  await press("Resubmit");
  await confirm("Resubmit");
  const { key, lane } = await api("read", { type: "job" });
  assert.deepEqual([key, lane], ["cat.png\n", "acme\r"]);
});
