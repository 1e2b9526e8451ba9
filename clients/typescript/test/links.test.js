import assert from "node:assert/strict";
import { test } from "node:test";
import { connect } from "tupled";
import { startServer } from "./support/server.js";

test("scope all moves entries here, and names the spaces out of reach", async (t) => {
  const [near, far] = await Promise.all([startServer(), startServer()]);
  const url = far.freshUrl();
  const [here, there] = await Promise.all([connect(near.freshUrl()), connect(url)]);
  t.after(async () => {
    await Promise.all([here.close(), there.close()]);
    await Promise.all([near.stop(), far.stop()]);
  });
  await here.write("sys.link", { url }, { key: "far" });
  const { id } = await there.write("job", { n: 1 });
  assert.equal((await here.take("job", {}, { scope: "all" })).origin, id);
  await there.write("order", "<urn:a> <urn:price> 250 .", { format: "turtle" });
  assert.equal((await here.query("ASK { ?s ?p 250 }", { scope: "all" })).boolean, true);

  await far.stop();
  assert.deepEqual((await here.query("ASK {}", { scope: "all" })).unreachable, ["far"]);
  assert.deepEqual((await here.count("job", {}, { scope: "all" })).unreachable, ["far"]);
});
