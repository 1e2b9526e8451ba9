// What the dashboard shows of flows, limits and records.

import assert from "node:assert/strict";
import { test } from "node:test";
import { visit } from "./site.js";

test("blocked and held-back entries say what they wait for, and a record shows its result", async (t) => {
  const { page, api, open, sees, rows } = await visit(t);
  const job = { type: "job", data: {}, record_ttl: "1h" };
  const done = await api("write", job);
  const held = await api("write", job);
  const sum = await api("write", { type: "sum", data: {}, needs: [done.id, held.id] });
  await api("ack", { claim: (await api("claim", { type: "job" })).claim, result: "twelve pages" });
  await api("write", { type: "sys.limit", key: "night", data: { type: "job", paused: true } });

  await open("overview");
  for (const tone of ["blocked", "held back"]) await sees("1", page.locator(`.tile[data-tone="${tone}"]`));
  await page.locator('.tile[data-tone="done"]').click();
  await sees("twelve pages", rows);
  await page.getByRole("link", { name: done.id, exact: true }).click();
  await sees("Finished");
  await sees("twelve pages");
  assert.equal(await page.getByRole("button", { name: "Edit" }).count(), 0);

  await open("entries");
  await page.getByRole("link", { name: sum.id, exact: true }).click();
  await sees("still needs 1 entry");
  await page.getByRole("link", { name: held.id, exact: true }).first().click();
  await sees("The limit “night” has paused it.");
});
