import assert from "node:assert/strict";
import { test } from "node:test";
import { visit } from "./site.js";

test("the map shows every space, the traffic, and why a link is refused", async (t) => {
  const { page, api, open, sees, space } = await visit(t);
  await open("links");
  await sees("This space has no links");
  const { host } = new URL(page.url());
  await api("write", { type: "order", data: {} });
  const far = { url: `tupled://${host}/${space}-far`, forward: [{ type: "order" }] };
  await api("write", { type: "sys.link", key: "<b>far</b>", data: far });
  await api("write", { type: "sys.link", key: "me", data: { url: `tupled://${host}/${space}` } });
  const map = page.getByRole("img", { name: "A map of the linked spaces" });
  await sees("1 out, 0 in", map);
  assert.equal(await map.locator("circle").count(), 2);
  await sees("<b>far</b>", page.locator("table"));
  await sees("this space itself");
});
