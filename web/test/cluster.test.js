import assert from "node:assert/strict";
import { test } from "node:test";
import { scratchFolder, startServer } from "../../clients/typescript/test/support/server.js";
import { freePorts, visit } from "./site.js";

test("the cluster view tells a single server from a cluster", async (t) => {
  const { open, sees } = await visit(t);
  await open("cluster");
  await sees("This is a single server");
});

test("the cluster view shows the leader, a node that is down, and a lost majority", async (t) => {
  const ports = await freePorts(3);
  const list = ports.map((port) => `127.0.0.1:${port}`).join(",");
  const nodes = await Promise.all(
    ports.map((port) => startServer(["--data", scratchFolder(), "--cluster", list], port)),
  );
  t.after(() => Promise.all(nodes.map((node) => node.stop())));
  const { open, sees, rows } = await visit(t, { on: nodes[0] });
  await open("cluster");
  await sees("It can lose 1 more");
  await sees("leader", rows);
  assert.equal(await rows.count(), 3);
  await nodes[2].stop();
  await sees("down", rows.filter({ hasText: `:${ports[2]}` }));
  await sees("It cannot lose another node");
  await nodes[1].stop();
  await sees("No leader");
});
