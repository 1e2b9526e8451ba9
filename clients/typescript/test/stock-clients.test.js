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
