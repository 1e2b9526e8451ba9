// What the client adds to the bare operations.

import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";
import { CallFailedError, ConflictError, connect, InvalidError, LostError, TooOldError } from "tupled";
import { forTest, startServer, until } from "./support/server.js";

const server = await startServer();
after(() => server.stop());

const fresh = (t, options) => forTest(t, connect(server.freshUrl(), options));

const size = async (space, type, options) => (await space.count(type, {}, options)).count;
const waiting = (space, count) => until(async () => (await space.waiters()).waiters.length === count);

test("waits hold up no other call, and share one signal without a warning", async (t) => {
  const space = await fresh(t);
  const warn = t.mock.method(process, "emitWarning");
  const { signal } = new AbortController();
  const takes = Array.from({ length: 40 }, (_, n) => space.take("job", { n }, { signal }));
  await waiting(space, 40);
  await Promise.all(takes.map((_, n) => space.write("job", { n })));
  assert.deepEqual(
    (await Promise.all(takes)).map(({ data }) => data.n),
    [...Array(40).keys()],
  );
  assert.equal(warn.mock.callCount(), 0);
});

test("many calls at once each get their own reply, in the order made", async (t) => {
  const space = await fresh(t);
  const padding = (n) => "é".repeat(n % 500 === 0 ? 200_000 : n % 7);
  const written = await Promise.all(
    Array.from({ length: 1500 }, (_, n) => space.write("job", { n, text: padding(n) })),
  );
  let n = 0;
  for await (const { id, data } of space.entries("job")) {
    assert.deepEqual([id, data], [written[n].id, { n, text: padding(n) }]);
    n++;
  }
  assert.equal(n, 1500);
});

test("a claim outlasts its lease by renewing itself", async (t) => {
  const space = await fresh(t);
  const { id } = await space.write("job", {});
  const job = await space.claim("job", {}, { lease: "3s" });
  await until(async () => Date.parse((await space.show(id)).lease_until) > Date.parse(job.lease_until) + 3000);
  await job.ack({ write: [{ type: "done", data: {}, ttl: "1m" }] });
  assert.deepEqual([job.lost, await size(space, "job"), await size(space, "done")], [false, 0, 1]);
});

test("deleting a claimed entry aborts its work", async (t) => {
  const space = await fresh(t);
  const { id } = await space.write("job", {});
  const job = await space.claim("job", {}, { lease: "1s" });
  const running = assert.rejects(
    job.run(({ signal }) => once(signal, "abort")),
    LostError,
  );
  await space.delete(id);
  await running;
  assert.ok(job.lost);
});

test("run acks on success, and on an exception fails the attempt with any text", async (t) => {
  const space = await fresh(t);
  const { id } = await space.write("job", { good: false }, { max_attempts: 1 });
  await space.write("job", { good: true });
  const outcomes = [];
  for await (const job of space.claims("job", {}, { wait: 0 })) {
    const work = ({ data }) => data.good || Promise.reject(new Error(`half \ud83d \0${"x".repeat(2_000_000)}`));
    outcomes.push(await job.run(work).catch(() => "threw"));
  }
  assert.deepEqual(outcomes, ["threw", true]);
  assert.ok((await space.show(id)).error.startsWith("Error: half \ufffd \0x"));
  assert.deepEqual([await size(space, "job"), await size(space, "job", { state: "dead" })], [1, 1]);
});

test("disposing of an open claim fails the attempt", async (t) => {
  const space = await fresh(t);
  const { id } = await space.write("job", {}, { max_attempts: 1 });
  await (await space.claim("job"))[Symbol.asyncDispose]();
  assert.equal((await space.show(id)).state, "dead");
});

test("hold lets one holder in at a time, and releases after an exception", async (t) => {
  const space = await fresh(t);
  await space.write("microscope", {}, { max_attempts: 0 });
  let inside = 0;
  const use = async (lock) => {
    assert.equal(++inside, 1);
    assert.equal(await space.hold("microscope", assert.fail, { wait: 0 }), null);
    inside--;
    return lock.fence;
  };
  const fences = await Promise.all(Array.from({ length: 8 }, () => space.hold("microscope", use)));
  assert.equal(new Set(fences).size, 8);
  await assert.rejects(
    space.hold("microscope", () => Promise.reject(new RangeError())),
    RangeError,
  );
  assert.equal(await size(space, "microscope", { state: "ready" }), 1);
});

test("a transaction commits when its work returns and aborts when it throws", async (t) => {
  const space = await fresh(t);
  await space.write("coin", {});
  const spend = async (txn) => {
    await txn.take("coin");
    await txn.write("receipt", {});
    assert.equal(await space.read("receipt", {}, { wait: 0 }), null);
  };
  await assert.rejects(
    space.transaction((txn) => spend(txn).then(() => Promise.reject(new RangeError()))),
    RangeError,
  );
  assert.deepEqual([await size(space, "coin"), await size(space, "receipt")], [1, 0]);
  await space.transaction(spend);
  assert.deepEqual([await size(space, "coin"), await size(space, "receipt")], [0, 1]);
});

test("a transaction renews itself while it waits, and reports a conflict", async (t) => {
  const space = await fresh(t);
  const { id } = await space.write("coin", {});
  const work = async (txn) => {
    await txn.read("coin");
    assert.equal(await txn.take("never", {}, { wait: "3500ms" }), null);
    await space.delete(id);
  };
  await assert.rejects(space.transaction(work, { lease: "3s" }), ConflictError);
});

test("a claim acked in a transaction that aborts is still held", async (t) => {
  const space = await fresh(t);
  await space.write("job", {});
  const job = await space.claim("job");
  await job.run(async () => {
    const txn = await space.begin();
    await txn.ack(job);
    await txn.abort();
  });
  assert.equal(await size(space, "job"), 0);
});

test("call gives the result of its own request", async (t) => {
  const space = await fresh(t);
  const answers = Promise.all([1, 2, 3].map((q) => space.call("ask", { q }, { result: "answer" })));
  for (const job of (await space.claim("ask", {}, { limit: 3, min: 3 })).reverse())
    await job.reply("answer", job.data.q * 2);
  assert.deepEqual(
    (await answers).map(({ data }) => [data.input.q, data.output]),
    [
      [1, 2],
      [2, 4],
      [3, 6],
    ],
  );
  await waiting(space, 0);
});

test("call reports a dead request with its error, and a removed one", async (t) => {
  const space = await fresh(t);
  const dying = assert.rejects(
    space.call("ask", {}, { result: "answer" }),
    (error) => error instanceof CallFailedError && /no idea/.test(error.message) && error.request.state === "dead",
  );
  const expiring = assert.rejects(space.call("ignored", {}, { result: "answer", ttl: "50ms" }), { request: null });
  await (await space.claim("ask")).fail("no idea", { retry: false });
  await Promise.all([dying, expiring]);
  assert.equal(await size(space, "ask"), 1);
});

test("a call that times out or is aborted withdraws its request", async (t) => {
  const space = await fresh(t);
  assert.equal(await space.call("ask", {}, { result: "answer", wait: "50ms" }), null);
  assert.equal(await size(space, "ask"), 0);
  const stopper = new AbortController();
  const calling = space.call("ask", {}, { result: "answer", signal: stopper.signal });
  await waiting(space, 2);
  stopper.abort();
  await assert.rejects(calling, { name: "AbortError" });
  await until(async () => (await size(space, "ask")) === 0);
  await waiting(space, 0);
});

test("a follower lists what is there, and its cursor resumes after the last event delivered", async (t) => {
  const space = await fresh(t);
  await space.write("light", { n: 0 });
  const follower = space.follow("light", {}, { current: true });
  const seen = [];
  for await (const { event, entry } of follower) {
    seen.push(`${event} ${entry?.data.n ?? ""}`);
    if (event === "synced") await space.atomic([1, 2, 3].map((n) => ({ op: "write", type: "light", data: { n } })));
    if (entry?.data.n === 1) break;
  }
  for await (const { event, entry } of space.follow("light", {}, { after: follower.cursor })) {
    seen.push(`${event} ${entry.data.n}`);
    if (entry.data.n === 3) break;
  }
  assert.deepEqual(seen, ["current 0", "synced ", "written 1", "written 2", "written 3"]);
  await space.drop();
  await assert.rejects(
    space.follow("light", {}, { after: follower.cursor })[Symbol.asyncIterator]().next(),
    TooOldError,
  );
});

test("presence is rewritten with its latest data, and ends with leave or close", async (t) => {
  const space = await fresh(t);
  const owner = await connect(`tupled://127.0.0.1:${server.port}/${space.name}`, { identity: { device: "lamp" } });
  const lamp = await owner.presence("device", "lamp", { on: false }, { ttl: "1500ms" });
  await owner.presence("device", "fan", {}, { ttl: "1h" });
  await lamp.update({ on: true });
  const rewritten = await until(async () => {
    const entry = await space.read("device", {}, { key: "lamp" });
    return entry.version > 2 && entry;
  });
  assert.deepEqual([rewritten.data, rewritten.from], [{ on: true }, { device: "lamp" }]);
  await lamp.leave();
  assert.equal(await size(space, "device"), 1);
  await owner.close();
  assert.equal(await size(space, "device"), 0);
});

test("a wait under the caller's own id ends when someone cancels it", async (t) => {
  const space = await fresh(t);
  const taking = space.take("job", {}, { request_id: "mine" });
  await waiting(space, 1);
  await space.cancel("mine");
  assert.equal(await taking, null);
});

test("close ends waits, lets writes finish, and refuses later calls", async (t) => {
  const space = await fresh(t);
  const taking = assert.rejects(space.take("job"), InvalidError);
  await waiting(space, 1);
  const writing = space.write("note", {});
  await space.close();
  await taking;
  assert.equal((await writing).version, 1);
  await assert.rejects(space.stats(), /closed/);
});

test("a subtype is another lock", async (t) => {
  const space = await fresh(t);
  await space.write("printer.colour", {}, { max_attempts: 0 });
  assert.equal(await space.hold("printer", assert.fail, { wait: 0 }), null);
  assert.equal(await space.hold("printer.colour", () => "held", { wait: 0 }), "held");
});

test("the holder of a long lease hears that its entry was deleted", async (t) => {
  const space = await fresh(t);
  const { id } = await space.write("job", {});
  const job = await space.claim("job", {}, { lease: "forever" });
  await space.delete(id);
  await until(() => job.lost);
});

test("leaving spares a successor with the same key", async (t) => {
  const space = await fresh(t);
  const old = await space.presence("online", "ada", {}, { ttl: "1h" });
  const successor = await space.presence("online", "ada", {}, { ttl: "1h" });
  await old.leave();
  assert.equal(await size(space, "online"), 1);
  await successor.leave();
  assert.equal(await size(space, "online"), 0);
});

test("a follower with a wait ends when the changes do", async (t) => {
  const space = await fresh(t);
  await space.write("light", {});
  for (const wait of [0, "50ms"]) {
    const events = [];
    for await (const { event } of space.follow("light", {}, { current: true, wait })) events.push(event);
    assert.deepEqual(events, ["current", "synced"]);
  }
});
