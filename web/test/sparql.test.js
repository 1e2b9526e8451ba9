import assert from "node:assert/strict";
import { test } from "node:test";
import { startServer, until } from "../../clients/typescript/test/support/server.js";
import { visit } from "./site.js";

test("the SPARQL view shows solutions as text, and says where a query is wrong", async (t) => {
  const { page, api, open, press, sees, rows } = await visit(t);
  const data = '<urn:order> <urn:note> "<img src=x>"@en, 7 .';
  await api("write", { type: "order", data, format: "turtle", graph: "urn:first" });
  await open("sparql");
  await press("Run");
  await sees("2 solutions");
  await sees("<img src=x> @en", rows);
  assert.equal(await rows.locator("img").count(), 0);
  for (const [query, shown] of [
    ["SELECT ?data { ?s ?p ?data FILTER(?data = 7) }", "7 integer"],
    ["ASK { ?s ?p 8 }", "false"],
    ["CONSTRUCT WHERE { ?s ?p 7 }", "<urn:order> <urn:note>"],
    ["SELECT *\n{ ?s", "line 2, column"],
  ]) {
    await page.getByLabel("Query").fill(query);
    await press("Run");
    await sees(shown);
  }
});

test("long terms wrap, so that every variable stays in view", async (t) => {
  const { page, api, open, press, sees } = await visit(t);
  const iri = `https://shop.example/${"long".repeat(15)}`;
  await api("write", { type: "order", data: `<${iri}> <${iri}> <${iri}> .`, format: "turtle", graph: iri });
  await open("sparql");
  await press("Run");
  await sees("1 solution");
  const { x, width } = await page.getByRole("columnheader", { name: "object" }).boundingBox();
  assert.ok(x + width <= page.viewportSize().width, `the last column ends at ${x + width}`);
});

test("a query asks this space, a linked one or all, and names those that cannot be reached", async (t) => {
  const { page, api, open, press, sees, space } = await visit(t);
  const other = await startServer();
  t.after(() => other.stop());
  const graph = (name) => ({ type: "order", data: `<urn:${name}> <urn:p> 1 .`, format: "turtle" });
  await api("write", graph("here"));
  const far = `127.0.0.1:${other.port}`;
  await fetch(`http://${far}/v1/spaces/${space}/write`, { method: "POST", body: JSON.stringify(graph("there")) });
  await api("write", { type: "sys.link", key: "depot", data: { url: `tupled://${far}/${space}` } });
  await until(async () => (await api("count", { type: "order", scope: "all" })).count === 2);
  await open("sparql");
  await page.getByLabel("Where").selectOption("all");
  await press("Run");
  await sees("2 solutions");

  await page.getByLabel("Where").selectOption("depot");
  await press("Run");
  await sees("1 solution");
  await sees("urn:there");

  await other.stop();
  await page.getByLabel("Where").selectOption("all");
  await press("Run");
  await sees("cannot be reached");
  await sees("urn:here");

  await open("sparql?scope=depto");
  await page.getByRole("option", { name: "depto" }).waitFor({ state: "attached" });
  await press("Run");
  await sees(/^Where: .*depto/);
});
