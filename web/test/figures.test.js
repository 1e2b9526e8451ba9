// Counts, rates and explanations are right.

import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../../clients/typescript/test/support/server.js";
import { visit, writes } from "./site.js";

test("the overview's rate is that of the chosen type", async (t) => {
  const { page, api, open, sees } = await visit(t);
  await api("write", { type: "quiet", data: {} });
  await open("overview?type=quiet");
  await sees("ready 1", page.locator(".legend"));
  await api(
    "atomic",
    writes(50, () => ({ type: "busy", data: {} })),
  );
  await sees("51", page.locator('.tile[data-tone="ready"]'));
  const rate = page.locator('.legend [data-tone="written"] b');
  assert.equal(await rate.textContent(), "0");
  await page.getByLabel("Type to chart").selectOption("busy");
  await until(async () => (await api("write", { type: "busy", data: {} })) && (await rate.textContent()) !== "0");
});

test("the overview counts beyond 1,000 types, and lists the largest", async (t) => {
  const { page, api, open, sees, rows } = await visit(t);
  await api(
    "atomic",
    writes(1205, (n) => ({ type: n < 1200 ? `t${n}` : "zebra", data: {} })),
  );
  await open("overview");
  await sees("1,205", page.locator('.tile[data-tone="ready"]'));
  await sees("largest of 1,201 types");
  await sees("zebra", rows);
});

test("Spaces does not count configuration among the entries", async (t) => {
  const { page, api, open, rows, space } = await visit(t);
  await api("write", { type: "job", data: {} });
  await api("write", { type: "sys.type", key: "job", data: { pattern: {} } });
  await open("spaces");
  const cells = rows.filter({ has: page.getByRole("link", { name: space, exact: true }) }).locator("td");
  assert.deepEqual([await cells.nth(1).textContent(), await cells.nth(2).textContent()], ["1", "1"]);
});

test("“Why?” heeds a waiter's min, id, from, reader and steps", async (t) => {
  const { api, open, sees, wait, rows } = await visit(t);
  const types = ["few", "pinned", "signed", "news", "fork"];
  const written = await api(
    "atomic",
    writes(5, (n) => ({ type: types[n], data: {}, as: { app: "a" } })),
  );
  await api("read", { type: "news", reader: "r" });
  const fork = { op: "take", type: "fork" };
  const cases = [
    ["few", "take", { min: 3 }, "too few, since the caller wants 3 at once"],
    ["pinned", "take", { id: written[0].id }, "Nothing matches."],
    ["signed", "take", { from: { app: "b" } }, 'from.app is "a", but must be "b"'],
    ["news", "read", { reader: "r" }, "1 is already read by the reader"],
    ["fork", "atomic", { type: undefined, steps: [fork, fork] }, "Earlier steps want 1"],
  ];
  for (const [type, op, options, answer] of cases) {
    await t.test(type, async () => {
      await wait(op, { type, ...options });
      await open("callers");
      await rows.filter({ hasText: type }).getByRole("link", { name: "Why?" }).click();
      await sees(answer);
    });
  }
});

test("an entry's page names the writer or the other step that a waiter wants", async (t) => {
  const { api, open, sees, wait } = await visit(t);
  const { id } = await api("write", { type: "job", data: {}, as: { app: "a" } });
  await wait("take", { type: "job", from: { app: "b" } });
  await wait("atomic", { steps: ["job", "gpu"].map((type) => ({ op: "take", type })) });
  await open(`entry?id=${id}`);
  await sees('from.app is "a", but must be "b"');
  await sees("the step “take gpu” is in the way. Nothing matches.");
});

test("the nearest miss is found behind thousands of worse ones", async (t) => {
  const { page, api, open, sees } = await visit(t);
  await api(
    "atomic",
    writes(2500, () => ({ type: "job", data: { os: "mac", gpu: 0 } })),
  );
  const { id } = await api("write", { type: "job", data: { os: "linux", gpu: 0 } });
  await open("explain?type=job&pattern=os=linux+gpu=1");
  await sees(id, page.locator(".findings li").first());
});
