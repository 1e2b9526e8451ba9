// What callers and operators learn of how a job ended.

import assert from "node:assert/strict";
import { hostname } from "node:os";
import { after, test } from "node:test";
import { CallFailedError, connect } from "tupled";
import { forTest, startServer, tupled } from "./support/server.js";

const server = await startServer();
after(() => server.stop());

const fresh = (t, options) => forTest(t, connect(server.freshUrl(), options));

test("an ack says that a replaced entry runs again", async (t) => {
  const space = await fresh(t);
  await space.write("job", {}, { key: "k" });
  for (const end of [(job) => job.ack(), (job) => job.reply("done", 1)]) {
    const job = await space.claim("job");
    await space.write("job", {}, { key: "k" });
    assert.deepEqual(await end(job), { ok: true, again: true });
  }
  assert.deepEqual(await (await space.claim("job")).ack(), { ok: true });
});

test("a lock outlives its lapses", async (t) => {
  const space = await fresh(t);
  await space.write("lock", {}, { max_attempts: 1 });
  const holder = await connect(`tupled://127.0.0.1:${server.port}/${space.name}`);
  await assert.rejects(holder.hold("lock", () => holder.close(), { lease: "300ms" }));
  assert.equal(await space.hold("lock", () => "held", { wait: "5s" }), "held");
});

test("a reply echoes the input as it was written", async (t) => {
  const space = await fresh(t);
  const url = `tupled://127.0.0.1:${server.port}/${space.name}`;
  const exact = String.raw`{"b":0.12345678901234567890123,"2":[1.0,{"data":"}\"]"}],"c":1e-400}`;
  await space.write("job", { data: [] }, { as: { app: "data" } });
  tupled("write", "job", exact, "--url", url);
  const [, job] = await space.claim("job", {}, { limit: 2 });
  job.data.b = 0;
  await job.reply("done", 1);
  assert.ok(tupled("take", "done", "--url", url).includes(`"input":${exact},`));
});

test("a reply leaves out an input that does not fit", async (t) => {
  const space = await fresh(t);
  const half = "x".repeat(600_000);
  const { id } = await space.write("job", [half], { max_attempts: 1 });
  await (await space.claim("job")).run((job) => job.reply("done", half));
  assert.deepEqual((await space.take("done")).data, { job: id, input_omitted: true, output: half });
  assert.equal((await space.count("*")).count, 0);
});

test("a Date, a URL and an undefined member or output are written in their usual form", async (t) => {
  const space = await fresh(t);
  await space.write("job", { at: new Date(0), link: new URL("urn:a"), note: undefined });
  const job = await space.claim("job", { at: { $lt: new Date(1) } });
  await job.run(() => job.reply("done", undefined));
  const input = { at: "1970-01-01T00:00:00.000Z", link: "urn:a" };
  assert.deepEqual((await space.take("done")).data, { job: job.id, input, output: null });
});

function handle() {
  throw new RangeError("too wide", { cause: new Error("no lens") });
}

for (const wait of ["1s", "1m"]) {
  test(`a call that waits ${wait} reports its handler's exception and keeps the evidence`, async (t) => {
    const space = await fresh(t);
    const calling = space.call("ask", {}, { result: "answer", wait }).catch((error) => error);
    const job = await space.claim("ask");
    await assert.rejects(job.run(handle));
    assert.ok((await calling) instanceof CallFailedError);
    const { state, error, holder } = await space.show(job.id);
    assert.match(error, /^RangeError: too wide\n +at handle .*\nCaused by: Error: no lens/s);
    assert.deepEqual([state, holder], ["dead", { instance: `${hostname()}:${process.pid}` }]);
  });
}

test("a call that runs out between attempts reports the last failure", async (t) => {
  const space = await fresh(t);
  const calling = assert.rejects(space.call("ask", {}, { result: "answer", wait: "1s", max_attempts: 5 }), /no ink/);
  await (await space.claim("ask")).fail("no ink", { delay: "1h" });
  await calling;
  assert.equal((await space.count("*")).count, 0);
});

test("a holder keeps its own identity and what is routed to it", async (t) => {
  const space = await fresh(t, { identity: { app: "farm" } });
  await space.write("job", {}, { to: { app: "farm" } });
  const job = await space.claim("job", {}, { wait: 0 });
  assert.deepEqual([job.from, Object.keys(job.holder)], [{ app: "farm" }, ["app", "instance"]]);
  await space.write("job", {});
  assert.deepEqual((await space.claim("job", {}, { as: { instance: "w1" } })).holder, { instance: "w1" });
});
