// The dashboard on one node of a cluster that has tokens, while the leader hangs and dies.

import assert from "node:assert/strict";
import { mkdtempSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { scratchFolder, startServer, until } from "../../clients/typescript/test/support/server.js";
import { freePorts, tokenFile, visit } from "./site.js";

const tokens = tokenFile({ admin: "--allow admin", viewer: "--allow read" });
const folder = scratchFolder();
const secret = `${folder}/secret`;
writeFileSync(secret, "only the three nodes of this test know it");

/** Gives the nodes, the leader first, and a reader's page on the second. */
async function visitCluster(t) {
  const ports = await freePorts(3);
  const list = ports.map((port) => `127.0.0.1:${port}`).join(",");
  const flags = ["--cluster", list, "--auth", tokens.file, "--cluster-secret-file", secret];
  const nodes = await Promise.all(
    ports.map((port) => startServer(["--data", mkdtempSync(`${folder}/node`), ...flags], port)),
  );
  t.after(() => Promise.all(nodes.map((node) => node.stop())));
  const headers = { authorization: `Bearer ${tokens.viewer}` };
  const { leader } = await until(async () => {
    const status = await (await fetch(`http://127.0.0.1:${ports[0]}/v1/cluster`, { headers })).json();
    return status.leader && status.nodes.every(({ lag, role }) => lag === 0 && role !== "learner") && status;
  });
  nodes.sort((a, b) => leader.endsWith(`:${b.port}`) - leader.endsWith(`:${a.port}`));
  const site = await visit(t, { on: nodes[1], token: tokens.admin, signedIn: tokens.viewer });
  /** Writes exactly once, however many tries that takes. */
  const write = (n) =>
    until(async () => (await site.api("write", { type: "job", data: { n }, request_id: `w${n}` })).id);
  return { ...site, nodes, write };
}

test("the tail goes through a failover with no gap or repeat, and the dead leader's lag is not made up", async (t) => {
  const { open, sees, rows, nodes, write } = await visitCluster(t);
  await open("live");
  await sees(/^Live$/);
  for (let n = 0; n < 10; n++) {
    await write(n);
    if (n === 4) await nodes[0].stop();
  }
  await sees('{"n":9}', rows);
  await sees(/^Live$/);
  const newestFirst = Array.from({ length: 10 }, (_, at) => `{"n":${9 - at}}`);
  assert.deepEqual(await rows.locator("td.wide, .gap td, td[colspan]").allTextContents(), newestFirst);
  await open("cluster");
  const dead = rows.filter({ hasText: `:${nodes[0].port}` });
  await sees("down", dead);
  assert.doesNotMatch(await dead.textContent(), /behind/);
});

test("a hung leader is shown as down, a lost majority as not live, and neither for longer than it lasts", async (t) => {
  const { page, open, sees, rows, nodes, write } = await visitCluster(t);
  await open("cluster");
  await sees("It can lose 1 more");
  nodes[0].signal("SIGSTOP");
  await sees("down", rows.filter({ hasText: `:${nodes[0].port}` }));
  await sees("leader", rows);
  assert.equal(await page.getByRole("heading", { name: "No leader" }).count(), 0);

  await open("live");
  await sees(/^Live$/);
  nodes[2].signal("SIGSTOP");
  await sees("Not live");
  await sees("What you see may be out of date");
  for (const node of nodes) node.signal("SIGCONT");
  await write(1);
  await sees('{"n":1}', rows);
  await sees(/^Live$/);
  await open("cluster");
  await sees("It can lose 1 more");
});
