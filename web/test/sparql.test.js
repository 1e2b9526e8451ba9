import assert from "node:assert/strict";
import { test } from "node:test";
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
