// Old data is never shown as live.

import assert from "node:assert/strict";
import { test } from "node:test";
import { startServer } from "../../clients/typescript/test/support/server.js";
import { visit, writes } from "./site.js";

test("a page whose server hangs says so, and is live again as soon as the server is", async (t) => {
  const own = await startServer();
  t.after(() => own.stop());
  const { page, api, open, sees, rows } = await visit(t, { on: own });
  await open("live");
  await sees(/^Live$/);
  own.signal("SIGSTOP");
  await sees("The server is not answering");
  await sees("Not live");
  own.signal("SIGCONT");
  await sees(/^Live$/);
  await page.getByText("The server is not answering").waitFor({ state: "hidden" });
  await api("write", { type: "job", data: { name: "afterwards" } });
  await sees("afterwards", rows);
});

test("a table goes on moving under a finger, and under a mouse that rests", async (t) => {
  const { api, open, sees, rows } = await visit(t, { hasTouch: true });
  await api("write", { type: "job", data: {} });
  await open("entries");
  for (const touch of ["tap", "hover"]) {
    await rows.first().locator(".badge")[touch]();
    await api("write", { type: "job", data: { after: touch } });
    await sees(touch, rows);
  }
});

test("the tail loses no event to a change of its chips", async (t) => {
  const { api, open, press, sees, rows } = await visit(t);
  await open("live?events=taken");
  await sees(/^Live$/);
  await api(
    "atomic",
    writes(2, (n) => ({ type: "job", data: { n } })),
  );
  await api("take", { type: "job" });
  await sees("taken", rows);
  await press("taken");
  assert.deepEqual(await rows.locator(".badge").allTextContents(), ["taken", "written", "written"]);
  await api(
    "atomic",
    writes(400, (n) => ({ type: "flood", data: { n } })),
  );
  await sees('{"n":399}', rows);
  await press("taken");
  assert.deepEqual(await rows.locator(".badge").allTextContents(), ["taken"]);
});
