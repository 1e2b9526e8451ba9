import assert from "node:assert/strict";
import { after, test } from "node:test";
import { connect } from "tupled";
import { startProxy } from "./support/proxy.js";
import { startServer, until } from "./support/server.js";

const server = await startServer();
after(() => server.stop());

/** A client, the connections that it has used, and all that it has sent. */
async function watched(t) {
  const proxy = await startProxy(server.port);
  const seen = { links: new Set(), text: "", losesReplies: false };
  proxy.judge = (chunk, isReply, link) => {
    seen.links.add(link);
    if (!isReply) seen.text += chunk;
    if (!isReply || !seen.losesReplies) return 0;
    seen.losesReplies = false;
    return "cut";
  };
  const space = await connect(server.freshUrl("tupled", proxy.port));
  t.after(() => space.close().then(() => proxy.stop()));
  return { space, seen };
}

const many = (count, make) => Promise.all(Array.from({ length: count }, (_, n) => make(n)));

test("takes and claims that have a match share one connection", async (t) => {
  const { space, seen } = await watched(t);
  await many(100, (n) => space.write("job", { n }));
  const found = await many(100, (n) => (n % 2 ? space.take("job") : space.claim("job", {}, { renew: false })));
  assert.equal(new Set(found.map(({ data }) => data.n)).size, 100);
  assert.equal(seen.links.size, 1);
});

test("a caller who always has to wait seldom sends a request more", async (t) => {
  const { space, seen } = await watched(t);
  for (let n = 0; n < 18; n++) {
    const taking = space.take("job");
    await until(async () => (await space.waiters()).waiters.length === 1);
    await space.write("job", { n });
    assert.equal((await taking).data.n, n);
  }
  assert.equal(seen.text.split("\r\ntake\r\n").length - 1, 20);
});

test("a take whose first reply is lost gets that same entry", async (t) => {
  const { space, seen } = await watched(t);
  await many(2, (n) => space.write("job", { n }));
  seen.losesReplies = true;
  assert.equal((await space.take("job")).data.n, 0);
  assert.equal((await space.count("job")).count, 1);
});
