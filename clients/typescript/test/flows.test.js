import assert from "node:assert/strict";
import { join } from "node:path";
import { after, test } from "node:test";
import { connect, RetryError, Worker } from "tupled";
import { digestOf } from "../dist/progress.js";
import { startProxy } from "./support/proxy.js";
import { forTest, scratchFolder, startServer, tupled, until } from "./support/server.js";

const file = join(scratchFolder(), "tokens");
const admin = tupled("token", "add", "admin", "--file", file, "--allow", "admin");
const blind = tupled("token", "add", "blind", "--file", file, "--allow", "take,write");
const server = await startServer(["--memory", "--auth", file]);
after(() => server.stop());

async function client(t, url = server.freshUrl(), token = admin) {
  const space = await forTest(t, connect(url, { token }));
  return { url, space, work: (type, handler) => new Worker(space, type, handler, { onError() {} }) };
}

test("a job waits for the jobs that its handler returns, with no worker, and takes their results", async (t) => {
  const { space, work } = await client(t);
  let runs = 0;
  work(["split", "square"], async ({ entry, data, progress }) => {
    if (entry.type === "square") return data.n < 0 ? space.submit("square", { n: -data.n }) : data.n ** 2;
    runs++;
    void progress("split");
    return { big: 2n ** 64n, parts: await Promise.all([data.n, -3].map((n) => space.submit("square", { n }))) };
  });
  const job = await space.submit("split", { n: await space.submit("square", { n: 2 }) }, { max_attempts: 1 });
  assert.deepEqual(await job.result(), { big: 2n ** 64n, parts: [16, 9] });
  assert.deepEqual([runs, await job.progress()], [1, "split"]);
});

test("a job dies with a job that it returned, and comes back with it", async (t) => {
  const { space, work } = await client(t);
  let isBroken = true;
  work("parent", () => space.submit("child", {}, { max_attempts: 1 }));
  work("child", () => (isBroken ? assert.fail("out of paper") : "printed"));
  const job = await space.submit("parent");
  assert.equal((await job.outcome()).state, "dead");
  isBroken = false;
  await space.retry("child");
  await until(async () => (await job.show()).state === "done");
  assert.deepEqual([await job.result(), (await space.count("child", {}, { state: "all" })).count], ["printed", 1]);
});

test("a job whose worker was lost after storing what it returned is not run again", async (t) => {
  const { space, work } = await client(t);
  const [job, child] = [await space.submit("parent"), await space.submit("child")];
  const claim = await space.claim("parent");
  const $returns = { needs: [child.id], value: [{ $input: 0 }], version: claim.version, digest: digestOf("{}") };
  await claim.renew({ progress: { $steps: {}, $returns } });
  await claim.release();
  work("parent", () => "ran again");
  work("child", () => 7);
  assert.deepEqual(await job.result(), [7]);
});

/** Submits a job that returns a child with its own data, and resolves once it waits for that child. */
async function waitingParent(t, data, options) {
  const { space, work } = await client(t);
  const seen = { charges: 0 };
  work("input", ({ data }) => data.n);
  work("parent", async ({ data, step }) => {
    await step("charge", () => ++seen.charges);
    return space.submit("child", data);
  });
  const job = await space.submit("parent", await data(space), options);
  await until(async () => (await job.show()).progress?.$returns && (await job.show()).state === "blocked");
  const finish = () => work("child", ({ data }) => data.n).done && job.result();
  return { space, job, seen, finish };
}

test("an edit makes a job that has returned jobs run again, but for its steps", async (t) => {
  const { space, job, seen, finish } = await waitingParent(t, () => ({ n: 1, name: "é" }));
  // Python's zlib.crc32 gives the same, so a worker in either language can go on.
  assert.equal((await job.show()).progress.$returns.digest, 3329694156);
  await space.update(job.id, { n: 2 });
  assert.deepEqual([await finish(), seen.charges], [2, 1]);
});

test("a new priority does not make a job that has returned jobs run again", async (t) => {
  const { space, job, finish } = await waitingParent(t, () => ({ n: 1 }));
  await space.update(job.id, {}, { priority: 5 });
  assert.deepEqual([await finish(), (await space.count("child", {}, { state: "all" })).count], [1, 1]);
});

test("a job that has returned jobs runs again if it is replaced with other inputs", async (t) => {
  const data = async (space, n = 1) => ({ n: await space.submit("input", { n }) });
  const { space, finish } = await waitingParent(t, data, { key: "k" });
  await space.submit("parent", await data(space, 2), { key: "k" });
  assert.equal(await finish(), 2);
});

test("an edited job never takes the results of the jobs that it returned for its own inputs", async (t) => {
  for (const options of [{}, { needs: [] }]) {
    const { space, job, finish } = await waitingParent(t, async (space) => ({
      n: await space.submit("input", { n: 1 }),
    }));
    await space.update(job.id, { more: true }, options);
    await assert.rejects(finish(), /its own inputs are gone/);
    await space.update(job.id, { n: 3 });
    await space.retry("parent");
    assert.equal(await job.result(), 3);
  }
});

test("a job that is left with some of the jobs that it returned does not take those for its own inputs", async (t) => {
  const { space, work } = await client(t);
  work(["input", "child"], ({ data }) => data.n);
  work("parent", async () => [await space.submit("child", { n: 5 }), await space.submit("never")]);
  const job = await space.submit("parent", { n: await space.submit("input", { n: 1 }) });
  await until(async () => (await job.show()).progress?.$returns && (await job.show()).state === "blocked");
  await space.update(job.id, {}, { needs: (await job.show()).needs.slice(0, 1) });
  await assert.rejects(job.result(), /its own inputs are gone/);
});

test("a handler that edits its own job and returns another runs once", async (t) => {
  const { space, work } = await client(t);
  work("child", ({ data }) => data.runs);
  work("parent", async ({ id, entry, data }) => {
    if (data.runs > 0) return "ran again";
    await space.update(id, { runs: 1 }, { claim: entry.claim });
    return space.submit("child", { runs: 1 });
  });
  assert.equal(await (await space.submit("parent", { runs: 0 })).result(), 1);
});

test("a handle that cannot be waited for kills the job, with the reason", async (t) => {
  const { space, work } = await client(t);
  const gone = await space.submit("child");
  await gone.cancel();
  await space.delete(gone.id);
  work("unknown", () => gone);
  work("stepped", ({ step }) => step("spawn", () => space.submit("child")));
  await assert.rejects((await space.submit("unknown")).result(), new RegExp(gone.id));
  await assert.rejects((await space.submit("stepped", {}, { max_attempts: 1 })).result(), /store its id/);
});

test("a job dies if its worker may not read an input", async (t) => {
  const { url, space, work } = await client(t);
  work("secret", () => 7);
  (await client(t, url, blind)).work("echo", ({ data }) => data.value);
  const job = await space.submit("echo", { value: await space.submit("secret") });
  await assert.rejects(job.result(), /may not read the result of \w+; give it `read`/);
});

test("a retry that would outlast its job still ends the attempt", async (t) => {
  const { space, work } = await client(t);
  work("soon", ({ attempt }) => (attempt > 1 ? "done" : Promise.reject(new RetryError("1h"))));
  const job = await space.submit("soon", {}, { ttl: "30m", backoff: { first: "1ms" } });
  assert.equal(await job.result({ wait: "20s" }), "done");
});

test("a call that is aborted as it is answered leaves no result", async (t) => {
  const proxy = await startProxy(server.port);
  t.after(() => proxy.stop());
  const { url, space } = await client(t);
  const caller = (await client(t, url.replace(server.port, proxy.port))).space;
  const stopper = new AbortController();
  proxy.judge = (chunk, isReply) => {
    if (!isReply || !chunk.includes("forty-two")) return 0;
    stopper.abort();
    return "lose";
  };
  const aborted = assert.rejects(caller.call("ask", {}, { result: "answer", signal: stopper.signal }));
  await until(async () => (await space.waiters()).waiters.length === 2);
  await (await space.claim("ask")).reply("answer", "forty-two");
  await aborted;
  await caller.close();
  assert.equal((await space.count("*")).count, 0);
});
