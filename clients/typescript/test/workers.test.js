import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";
import * as tupled from "tupled";
import { scratchFolder, startServer, until } from "./support/server.js";

const { connect, InvalidError, JobFailedError, PermanentError, RetryError, UnfinishedError, Worker } = tupled;

const server = await startServer();
after(() => server.stop());

async function fresh(t, url = server.freshUrl()) {
  const space = await connect(url);
  t.after(() => space.close());
  const errors = [];
  const work = (type, handler, options) =>
    new Worker(space, type, handler, { onError: (error) => errors.push(error), ...options });
  return { space, work, errors };
}

function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

const inState = (job, state) => until(async () => (await job.show()).state === state);
const many = (count, make) => Promise.all(Array.from({ length: count }, (_, n) => make(n)));

for (const scheme of ["tupled", "http"]) {
  test(`${scheme}: jobs in the data become needs, and arrive as their results`, async (t) => {
    const { space, work } = await fresh(t, server.freshUrl(scheme));
    const [a, b] = await many(2, (n) => space.submit("square", { n: n + 2 }));
    const sum = await space.submit("sum", { parts: [a, b, a] }, { needs: [b.id] });
    const { data, needs, max_attempts, record_ttl } = await sum.show();
    assert.deepEqual(data, { parts: [{ $input: 1 }, { $input: 0 }, { $input: 1 }] });
    assert.deepEqual([needs, max_attempts, record_ttl], [[b.id, a.id], 3, "1d"]);
    await assert.rejects(sum.result({ wait: "10ms" }), UnfinishedError);
    work("square", ({ data }) => data.n ** 2);
    work("sum", ({ data }) => data.parts.join("+"));
    assert.equal(await space.job(sum.id).result(), "4+9+4");
  });
}

test("a worker reads the short form of inputs, gets failed ones whole, and leaves subtypes alone", async (t) => {
  const { space, work } = await fresh(t);
  const needs = await many(2, (n) => space.submit("part", { n }));
  const other = await space.submit("part.other");
  const options = { needs, on_failure: "run", record_ttl: "1h" };
  const { id } = await space.write("all", { parts: { $inputs: [0, 2] } }, options);
  const wrong = await space.write("all", { part: { $input: 2 } }, options);
  work("part", ({ data }) => (data.n ? Promise.reject(new PermanentError("no")) : undefined));
  work("all", ({ data }) => data.parts);
  const [good, bad] = await space.job(id).result();
  assert.deepEqual([good, bad.id, bad.state], [null, needs[1].id, "dead"]);
  await assert.rejects(space.job(wrong.id).result(), /names input 2/);
  assert.equal((await other.show()).state, "ready");
});

test("errors are retried, paused or final, as they say", async (t) => {
  const { space, work, errors } = await fresh(t);
  const ends = {
    plain: () => Promise.reject(new RangeError("too far")),
    permanent: () => Promise.reject(new PermanentError("no such file")),
    later: () => Promise.reject(new RetryError("1h")),
    unwritable: () => new Map(),
    huge: () => "x".repeat(2 << 20),
  };
  work("job", ({ data }) => ends[data.end](), { concurrency: 5 });
  const submit = (end) => space.submit("job", { end }, { backoff: { first: "1ms" } });
  const [plain, permanent, later, unwritable, huge] = await Promise.all(Object.keys(ends).map(submit));
  for (const [job, attempts, error] of [
    [plain, 3, /^RangeError: too far\n\n +at /],
    [permanent, 1, /^PermanentError: no such file/],
    [unwritable, 1, /result is a Map/],
    [huge, 1, /--max-entry/],
  ]) {
    const failure = await job.result().catch((error) => error);
    assert.ok(failure instanceof JobFailedError);
    assert.equal(failure.entry.attempts, attempts);
    assert.match(failure.entry.error, error);
  }
  await inState(later, "delayed");
  assert.ok(new Date((await later.show()).ready_at) - Date.now() > 3_000_000);
  assert.equal(errors.length, 7);
});

test("progress and stored steps outlast an attempt", async (t) => {
  const { space, work } = await fresh(t);
  const ran = [];
  work("job", async ({ step, progress, attempt, lastProgress }) => {
    const results = await Promise.all(["a", "b"].map((name) => step(name, () => ran.push(name))));
    progress({ attempt });
    if (attempt === 1) throw new RetryError(0);
    return [results, lastProgress];
  });
  const job = await space.submit("job");
  assert.deepEqual(await job.result(), [[1, 2], { attempt: 1 }]);
  assert.deepEqual(ran, ["a", "b"]);
  assert.deepEqual(await job.progress(), { attempt: 2 });
  assert.deepEqual((await job.show()).progress, { $steps: { a: 1, b: 2 }, $value: { attempt: 2 } });
});

test("cancelling and a time_limit abort the signal, and the work's result is not stored", async (t) => {
  const { space, work, errors } = await fresh(t);
  work("job", ({ signal }) => once(signal, "abort").then(() => "short"), { lease: "900ms" });
  const cancelled = await space.submit("job");
  await inState(cancelled, "claimed");
  assert.equal(await cancelled.cancel(), true);
  assert.equal(await cancelled.cancel(), false);
  await assert.rejects(cancelled.result(), /was deleted/);
  const slow = await space.submit("job", {}, { time_limit: "1200ms", max_attempts: 1 });
  await assert.rejects(slow.result(), /time.limit/);
  await until(() => errors.length === 2);
});

test("a worker claims no more than it can start", async (t) => {
  const { space, work } = await fresh(t);
  const { open, opened } = gate();
  const jobs = await many(10, (n) => space.submit("job", { n }));
  work("job", () => opened, { concurrency: 3 });
  await inState(jobs[2], "claimed");
  work("job", () => "quick");
  assert.deepEqual(await many(7, (n) => jobs[n + 3].result()), Array(7).fill("quick"));
  open("slow");
  assert.deepEqual(await many(3, (n) => jobs[n].result()), Array(3).fill("slow"));
});

test("a stop finishes running jobs, claims no more, and takes the worker off the list", async (t) => {
  const { space, work } = await fresh(t);
  const { open, opened } = gate();
  const worker = work("job", () => opened, { concurrency: 2 });
  const { data } = await space.read("worker");
  assert.deepEqual([data.tasks, data.capacity, data.pid], [["job"], 2, process.pid]);
  const first = await space.submit("job");
  await until(async () => (await first.show()).state === "claimed" && (await space.waiters()).waiters.length === 1);
  const stopped = worker.stop();
  const second = await space.submit("job");
  open(1);
  await stopped;
  assert.equal(await first.result({ wait: 0 }), 1);
  assert.equal((await second.show()).state, "ready");
  assert.equal((await space.count("worker")).count, 0);
});

test("a stop that runs out of time, and a close, give jobs back uncounted", async (t) => {
  const url = server.freshUrl();
  const { space } = await fresh(t, url);
  const job = await space.submit("job");
  for (const end of [(worker) => worker.stop({ wait: "10ms" }), (_, own) => own.close()]) {
    const { space: own, work } = await fresh(t, url);
    const { open, opened } = gate();
    const worker = work("job", ({ signal }) => new Promise(() => open(signal)));
    const signal = await opened;
    await end(worker, own);
    await worker.done;
    const { state, attempts = 0 } = await job.show();
    assert.deepEqual([signal.aborted, state, attempts], [true, "ready", 0]);
  }
});

test("one bad submit or lost claim spoils nothing else in its batch", async (t) => {
  const { space, work } = await fresh(t);
  const submits = [{}, { needs: ["e999999"] }, {}].map((options) => space.submit("job", {}, options));
  const [first, refused, last] = await Promise.allSettled(submits);
  assert.equal(refused.status, "rejected");
  assert.equal((await space.count("job")).count, 2);
  const { open, opened } = gate();
  work("job", () => opened, { concurrency: 2 });
  await inState(last.value, "claimed");
  await first.value.cancel();
  open(5);
  assert.equal(await last.value.result(), 5);
});

test("many waits for results share a few connections, and each ends when its own job does", async (t) => {
  const { space, work } = await fresh(t);
  const jobs = await many(600, (n) => space.submit("job", { n }));
  const results = jobs.map((job) => job.result().catch((error) => error.entry.state));
  await assert.rejects(jobs[9].result({ wait: "20ms" }), UnfinishedError);
  await assert.rejects(space.job(jobs[9].id).result({ signal: AbortSignal.timeout(20) }), { name: "TimeoutError" });
  assert.ok((await space.waiters()).waiters.length <= 4);
  const early = await space.submit("job", { n: 1000 });
  await early.cancel();
  await jobs[599].cancel();
  assert.equal(await results[599], "deleted");
  await assert.rejects(early.result(), /was deleted/);
  await assert.rejects((await space.submit("job", { early })).result(), JobFailedError);
  const late = (await space.submit("job", { n: 1001 })).result();
  work("job", ({ data }) => data.n, { concurrency: 50, pattern: { n: { $gte: 300 } } });
  assert.equal(await results[598], 598);
  assert.equal(await late, 1001);
  work("job", ({ data }) => data.n, { concurrency: 50 });
  assert.deepEqual(await Promise.all(results.slice(0, 599)), [...Array(599).keys()]);
});

test("every job gets its result through a kill of the server", async (t) => {
  const flags = ["--data", scratchFolder()];
  let durable = await startServer(flags);
  const { space, work } = await fresh(t, durable.freshUrl());
  t.after(() => durable.stop());
  const jobs = await many(300, (n) => space.submit("job", { n }));
  const results = Promise.all(jobs.map((job) => job.result()));
  const { open, opened } = gate();
  const handler = async ({ data }) => {
    if (data.n === 100) open(durable.stop());
    return data.n;
  };
  work("job", handler, { concurrency: 10 });
  await opened;
  durable = await startServer(flags, durable.port);
  assert.deepEqual(await results, [...Array(300).keys()]);
});

test("a result outlasts an outage that ordinary calls give up on", async (t) => {
  const flags = ["--data", scratchFolder()];
  let durable = await startServer(flags);
  const { space, work } = await fresh(t, durable.freshUrl());
  t.after(() => durable.stop());
  const job = await space.submit("job", {});
  const { open, opened } = gate();
  let runs = 0;
  const handler = async () => {
    await durable.stop();
    setImmediate(open);
    return ++runs;
  };
  work("job", handler, { lease: "10m" });
  await opened;
  // The second call is refused only after the ack has had all of its time.
  for (const n of [1, 2]) await assert.rejects(space.write("probe", { n }));
  durable = await startServer(flags, durable.port);
  assert.equal(await job.result({ wait: "30s" }), 1);
});

test("a result that cannot be written as JSON makes its job dead", async (t) => {
  const { space, work } = await fresh(t);
  const job = await space.submit("job", {});
  const toJSON = () => assert.fail("no JSON here");
  work("job", () => ({ toJSON }), { lease: "10m" });
  await assert.rejects(job.result({ wait: "30s" }), (error) => error instanceof JobFailedError);
  assert.match(JSON.stringify(await job.show()), /no JSON here/);
});

test("bad input is refused at once, with its cause", async (t) => {
  const { space, work } = await fresh(t);
  assert.throws(() => work("job", () => {}, { concurrency: 0 }), /concurrency is 0/);
  assert.throws(() => work("job", () => {}, { concurency: 2 }), /no option "concurency"/);
  assert.throws(() => work("job"), /needs a function/);
  assert.throws(() => new Worker(Promise.resolve(space), "job", () => {}), /await connect/);
  await assert.rejects(work("not a type", () => {}).done, InvalidError);
  await assert.rejects(space.submit("job", { n: Number.NaN }), /data\.n is NaN/);
  const job = await space.submit("job", { $input: 0 });
  await assert.rejects(space.submit("job", { job, mine: { $input: 0 } }), /marks a result/);
  await assert.rejects((await fresh(t)).space.submit("job", { job }), /is in the space/);
});
