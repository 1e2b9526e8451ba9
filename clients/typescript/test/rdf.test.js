import assert from "node:assert/strict";
import { after, test } from "node:test";
import { connect } from "tupled";
import { startServer } from "./support/server.js";

const server = await startServer();
after(() => server.stop());

test("graphs are written, queried and taken across vocabularies", async (t) => {
  const space = await connect(server.freshUrl());
  t.after(() => space.close());
  const narrower = "<urn:cost> <http://www.w3.org/2000/01/rdf-schema#subPropertyOf> <urn:price> .";
  await space.write("vocabulary", narrower, { format: "turtle" });
  const written = await space.write("order", "<urn:a> <urn:cost> 250 .", { format: "turtle", graph: "urn:g" });
  assert.equal(written.graph, "urn:g");

  const where = "{ ?order <urn:price> 250 }";
  assert.equal((await space.query(`ASK ${where}`)).boolean, false);
  assert.equal((await space.query(`ASK ${where}`, { mediation: true })).boolean, true);
  assert.equal(await space.take("order", {}, { where, wait: "0" }), null);
  const order = await space.take("order", {}, { where, mediation: true, format: "jsonld" });
  assert.deepEqual(Object.keys(JSON.parse(order.rdf)[0]).sort(), ["@id", "urn:cost", "urn:price"]);
});
