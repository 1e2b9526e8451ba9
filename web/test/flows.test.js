import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../../clients/typescript/test/support/server.js";
import { layOut } from "../dashboard/core/flow-layout.js";
import { finish, hold, kill, stateOf, submit } from "./farm.js";
import { visit, writes } from "./site.js";

test("a flow is found, drawn in order, retried and cancelled, and no other flow is touched", async (t) => {
  const { page, api, open, sees, press, confirm } = await visit(t);
  const fetched = await finish(api, await submit(api, "fetch"));
  const left = await kill(api, await submit(api, "left", {}, { needs: [fetched] }), "out of paper");
  const right = await submit(api, "right", {}, { needs: [fetched] });
  const join = await submit(api, "join", { name: "album" }, { needs: [left, right] });
  const stranger = await kill(api, await submit(api, "left"), "another flow");
  await submit(api, "other", {}, { needs: [stranger] });
  const box = (name) => page.getByRole("group").getByRole("button", { name });

  await open("flows");
  await until(async () => (await page.locator(".flow-card").count()) === 2);
  await page.getByRole("link", { name: /join album/ }).click();
  await sees("out of paper");
  const names = [`fetch ${fetched}, done`, `left ${left}, dead`, `right ${right}, ready`, `join ${join}, dead`];
  const [a, b, c, d] = await Promise.all(names.map(async (name) => (await box(name).boundingBox()).x));
  assert.ok(a < b && Math.abs(b - c) < 3 && c < d);

  await press("Retry 2 dead");
  await confirm("Retry jobs");
  await box(`join ${join}, blocked`).waitFor();
  await box(`right ${right}`).press("Enter");
  await page.getByRole("link", { name: `right ${right}` }).waitFor();

  await press("Cancel 3 unfinished");
  const added = await submit(api, "late", {}, { needs: [fetched] });
  await confirm("Cancel jobs");
  const states = await Promise.all([fetched, left, right, join, added, stranger].map((id) => stateOf(api, id)));
  assert.deepEqual(states, ["done", "deleted", "deleted", "deleted", "ready", "dead"]);
});

test("in a flow of 10,000 jobs, wide and then long, the one that failed is a click away", async (t) => {
  const { page, api, open, sees, press } = await visit(t);
  const step = (type, name, needs) => ({ op: "write", type, name, data: { name }, needs, record_ttl: "1h" });
  const parts = Array.from({ length: 8000 }, (_, n) => step("part", `part-${n}`));
  const chain = Array.from({ length: 2000 }, (_, n) =>
    step("link", `link-${n}`, n > 0 ? [{ step: `link-${n - 1}` }] : parts.map(({ name }) => ({ step: name }))),
  );
  const written = await api("atomic", { steps: [...parts, { ...chain[0], on_failure: "run" }, ...chain.slice(1)] });
  await kill(api, written[5432].id, "a bad part");
  await open(`flow?id=${written.at(-1).id}&job=${written.at(-1).id}`);
  await sees("10,000 jobs");
  const boxes = page.getByRole("group").getByRole("button");
  const isInView = (box) => box.evaluate((own) => own.getBoundingClientRect().right < innerWidth);
  assert.ok(await isInView(boxes.filter({ hasText: "link-1999" })));
  assert.ok((await boxes.count()) < 30);

  await press("1 dead");
  await sees("a bad part");
  assert.ok(await isInView(boxes.filter({ hasText: "1 dead, 7,999 ready" })));
  await press("Retry");
  await until(async () => (await stateOf(api, written[5432].id)) === "ready");
});

test("no line of a flow passes through a box, and no boxes overlap", () => {
  const needs = { a: [], b: ["a"], c: ["b"], d: ["a", "c"], e: ["a", "gone"] };
  const { boxes, lines } = layOut(Object.entries(needs).map(([id, own]) => ({ id, type: id, needs: own })));
  assert.ok(lines.every(({ from, to }) => to.column === from.column + 1));
  const all = [...new Set([...boxes, ...lines.map(({ to }) => to)])];
  const overlaps = (a, b) => a !== b && a.column === b.column && Math.abs(a.y - b.y) < (a.height + b.height) / 2;
  assert.ok(!all.some((a) => all.some((b) => overlaps(a, b))));
  assert.equal(all.length, 7);
});

test("Resubmit never kills the jobs that need an entry", async (t) => {
  const { page, api, open, sees, press, dialog } = await visit(t);
  const root = await submit(api, "root");
  await open(`entry?id=${root}`);
  await press("Resubmit");
  const child = await submit(api, "child", {}, { needs: [root] });
  await press("Resubmit", dialog);
  await sees("Other jobs need it", dialog);
  assert.deepEqual([await stateOf(api, root), await stateOf(api, child)], ["ready", "blocked"]);
  await page.reload();
  await sees("Show its flow");
  assert.equal(await page.getByRole("button", { name: "Resubmit" }).count(), 0);
});

test("a retry counts the jobs that come back with their need", async (t) => {
  const { api, open, sees, press, confirm } = await visit(t);
  const root = await submit(api, "root");
  await api(
    "atomic",
    writes(600, (n) => ({ type: "part", data: { n }, needs: [root] })),
  );
  await kill(api, root, "disk full");
  await open(`flow?id=${root}`);
  await press("Retry 601 dead");
  await confirm("Retry jobs");
  await sees("Retried 601 jobs.");
  await kill(api, root, "disk full");
  await open("dead");
  await sees("601 entries");
  await press("Retry all");
  await confirm("Retry");
  await sees(/^Retried 601 entries\.$/);
});

test("editing a job that died with a job that it returned lets it run again", async (t) => {
  const { api, open, press, confirm, dialog } = await visit(t);
  const [id, child] = [await submit(api, "parent", { n: 1 }), await submit(api, "child")];
  const { claim } = await hold(api, id);
  await api("renew", { claim, progress: { $steps: {}, $returns: { needs: [child], value: { $input: 0 } } } });
  await api("release", { claim, needs: [child] });
  await kill(api, child, "n is too small");
  await until(async () => (await stateOf(api, id)) === "dead");

  await open(`entry?id=${id}`);
  await press("Edit");
  await dialog.getByLabel("Data").fill('{"n":2}');
  await confirm("Save");
  assert.equal(await stateOf(api, id), "ready");
});
