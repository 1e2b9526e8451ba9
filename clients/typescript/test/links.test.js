import assert from "node:assert/strict";
import { test } from "node:test";
import { connect } from "tupled";
import { startServer } from "./support/server.js";

/** Two spaces, of which the first calls the second "far". */
async function linked(t) {
  const [near, far] = await Promise.all([startServer(), startServer()]);
  const url = far.freshUrl();
  const [here, there] = await Promise.all([connect(near.freshUrl()), connect(url)]);
  t.after(async () => {
    await Promise.all([here.close(), there.close()]);
    await Promise.all([near.stop(), far.stop()]);
  });
  await here.write("sys.link", { url }, { key: "far" });
  return { here, there, far };
}

test("a follower of every space sees an entry go to the space that it was written for", async (t) => {
  const { here, far } = await linked(t);
  const [events, seen] = [here.follow("job", {}, { scope: "all" }), []];
  await events.started;
  await here.write("job", { n: 1 }, { scope: "far" });
  for await (const { space, event } of events) if (seen.push(`${space} ${event}`) === 3) break;
  assert.deepEqual(seen.sort(), ["far written", "local moved", "local written"]);

  await far.stop();
  const later = here.follow("job", {}, { scope: "all", after: events.cursor, wait: 0 });
  for await (const change of later) assert.fail(change.event);
  assert.deepEqual(later.unreachable, ["far"]);
});

test("scope all moves entries here, and names the spaces out of reach", async (t) => {
  const { here, there, far } = await linked(t);
  const { id } = await there.write("job", { n: 1 });
  assert.equal((await here.take("job", {}, { scope: "all" })).origin, id);
  await there.write("order", "<urn:a> <urn:price> 250 .", { format: "turtle" });
  assert.equal((await here.query("ASK { ?s ?p 250 }", { scope: "all" })).boolean, true);

  await far.stop();
  assert.deepEqual((await here.query("ASK {}", { scope: "all" })).unreachable, ["far"]);
  assert.deepEqual((await here.count("job", {}, { scope: "all" })).unreachable, ["far"]);
});
