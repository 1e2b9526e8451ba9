import assert from "node:assert/strict";
import { after, test } from "node:test";
import { Redis } from "ioredis";
import { createClient } from "redis";
import { startServer } from "./support/server.js";

const server = await startServer();
after(() => server.stop());

async function writeAndClaim(space, send) {
  const { id } = JSON.parse(await send("WRITE", space, "job.resize", '{"w":640}', "priority", "5"));
  const job = JSON.parse(await send("CLAIM", space, "job", '{"w":{"$lte":1024}}', "wait", "10s"));
  assert.deepEqual([job.id, job.data], [id, { w: 640 }]);
  assert.equal(await send("ACK", space, job.claim), '{"ok":true}');
  assert.equal(await send("TAKE", space, "job", "{}"), null);
  await assert.rejects(send("SHOW", space, id), /NOTFOUND/);
}

test("node-redis writes and claims with its default settings", async (t) => {
  const client = await createClient({ url: `redis://127.0.0.1:${server.port}` }).connect();
  t.after(() => client.destroy());
  await writeAndClaim("node-redis", (...words) => client.sendCommand(words));
});

test("ioredis writes and claims with its default settings", async (t) => {
  const client = new Redis(server.port, "127.0.0.1");
  t.after(() => client.disconnect());
  await writeAndClaim("ioredis", (...words) => client.call(...words));
});

const writeAndTakeTwice = (space) => [
  ["WRITE", space, "job", '{"w":640}'],
  ["TAKE", space, "job", "{}"],
  ["TAKE", space, "job", "{}"],
];

function assertTakenOnce([written, taken, missing]) {
  assert.deepEqual([JSON.parse(taken).id, missing], [JSON.parse(written).id, null]);
}

test("the multi and the pipeline of node-redis give what they take", async (t) => {
  const client = await createClient({ url: `redis://127.0.0.1:${server.port}` }).connect();
  t.after(() => client.destroy());
  for (const ending of ["exec", "execAsPipeline"]) {
    const multi = client.multi();
    for (const command of writeAndTakeTwice("node-redis-multi")) multi.addCommand(command);
    assertTakenOnce(await multi[ending]());
  }
});

test("the multi and the pipeline of ioredis give what they take", async (t) => {
  const client = new Redis(server.port, "127.0.0.1");
  t.after(() => client.disconnect());
  for (const batch of [client.multi(), client.pipeline()]) {
    for (const command of writeAndTakeTwice("ioredis-multi")) batch.call(...command);
    assertTakenOnce((await batch.exec()).map(([error, reply]) => error ?? reply));
  }
});
