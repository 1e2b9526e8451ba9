// The job layer's options and members, through the bare operations.

import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";
import { connect, InvalidError, LostError } from "tupled";
import { forTest, startServer } from "./support/server.js";

const server = await startServer();
after(() => server.stop());

const fresh = (t, scheme) => forTest(t, connect(server.freshUrl(scheme)));

for (const scheme of ["tupled", "http"]) {
  test(`${scheme}: bodies are bytes everywhere, and a field named body stays text`, async (t) => {
    const space = await fresh(t, scheme);
    const body = Uint8Array.from({ length: 70_000 }, (_, n) => n % 256);
    const data = { body: "text", entry: { body: "AAAA" } };
    const given = Buffer.from(body);
    const writing = space.write("file", data, { body: given, content_type: "image/png" });
    given.fill(0);
    const { id } = await writing;
    const shown = await space.show(id);
    assert.deepEqual([shown.body, shown.data, shown.content_type], [body, data, "image/png"]);
    assert.equal((await space.list("file")).entries[0].body_size, body.length);
    const [listed] = (await space.list("file", {}, { bodies: true })).entries;
    assert.deepEqual(listed.body, body);
    assert.deepEqual((await space.changes("file", {}, { after: "start", bodies: true })).events[0].entry.body, body);
    const [, [taken]] = await space.atomic([
      { op: "write", type: "empty", data: {}, body: new Uint8Array() },
      { op: "take", type: "empty", limit: 1 },
    ]);
    assert.deepEqual(taken.body, new Uint8Array());
    const { type: _type, data: _data, ...imported } = listed;
    await space.write("copy", data, { imported });
    assert.deepEqual((await space.claim("copy", {}, { renew: false })).body, body);
    await assert.rejects(space.write("file", {}, { body: "text" }), /body must be a Uint8Array/);
  });

  test(`${scheme}: results, progress and inputs keep their JSON types`, async (t) => {
    const space = await fresh(t, scheme);
    const options = { record_ttl: "1h", meta: { trace: "t" }, backoff: { first: "2s" }, key: "k", on_conflict: "once" };
    const first = await space.write("first", {}, options);
    const second = await space.write("second", {}, { needs: [first], record_ttl: "1h" });
    assert.deepEqual((await space.show(second.id)).outstanding, [first.id]);
    assert.equal(await space.outcome(first.id, { wait: 0 }), null);
    const waiting = space.outcome(first.id);
    const claim = await space.claim("first");
    await claim.renew({ progress: "half" });
    await claim.ack({ result: "7" });
    const { state, result, meta, backoff } = await waiting;
    assert.deepEqual([state, result, meta, backoff], ["done", "7", options.meta, options.backoff]);
    const { events } = await space.changes("first", {}, { after: "start" });
    assert.equal(events.find(({ event }) => event === "progress").entry.progress, "half");
    assert.equal((await space.write("first", {}, options)).state, "done");
    const next = await space.claim("second");
    assert.deepEqual(next.inputs, [{ id: first.id, state: "done", result: "7" }]);
    await next.ack({ result: null, write: [{ type: "note", data: {} }] });
    assert.equal((await space.outcome(second.id)).result, null);
    assert.equal((await space.count("*", {}, { state: "all" })).count, 3);
  });
}

test("a Date is a time", async (t) => {
  const space = await fresh(t);
  const ready_at = new Date(Date.now() + 3_600_000);
  const entry = await space.show((await space.write("job", {}, { ready_at })).id);
  assert.ok(Math.abs(new Date(entry.ready_at) - ready_at) < 1000);
  await assert.rejects(space.write("job", {}, { ready_at: new Date("never") }), InvalidError);
});

test("a running job fans out in one step, and resumes with the results", async (t) => {
  const space = await fresh(t);
  await space.write("whole", {});
  const { claim } = await space.claim("whole");
  await space.atomic([
    { op: "write", name: "part", type: "part", data: {} },
    { op: "release", claim, needs: [{ step: "part" }] },
  ]);
  await (await space.claim("part")).ack({ result: 1 });
  assert.equal((await space.take("whole")).inputs[0].result, 1);
});

test("a claim's signal aborts when its time_limit ends", async (t) => {
  const space = await fresh(t);
  await space.write("job", {}, { time_limit: "100ms" });
  const { signal } = await space.claim("job");
  await once(signal, "abort");
  assert.ok(signal.reason instanceof LostError);
  assert.match(signal.reason.message, /time_limit/);
});
