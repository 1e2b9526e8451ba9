import assert from "node:assert/strict";
import { test } from "node:test";
import { visit } from "./site.js";

test("a stored token is forgotten by a server that has no tokens", async (t) => {
  const { page, open, sees } = await visit(t);
  await page.addInitScript(() => localStorage.setItem("tupled.token", "tupled_from_an_earlier_server"));
  await open("overview");
  await sees("This space is empty");
  assert.equal(await page.evaluate(() => localStorage.length), 0);
});
