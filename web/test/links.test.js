import assert from "node:assert/strict";
import { test } from "node:test";
import { startServer, until } from "../../clients/typescript/test/support/server.js";
import { tokenFile, visit } from "./site.js";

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

test("a link that is down is not drawn through another space", async (t) => {
  const { page, api, open, space } = await visit(t);
  const other = await startServer();
  t.after(() => other.stop());
  await open("links");
  const near = `tupled://${new URL(page.url()).host}/${space}-near`;
  await api("write", { type: "sys.link", key: "near", data: { url: near } });
  await api("write", { type: "sys.link", key: "other", data: { url: other.freshUrl() } });
  const map = page.getByRole("img", { name: "A map of the linked spaces" });
  await until(async () => (await map.getByText("reachable", { exact: true }).count()) === 2);
  await other.stop();
  await map.getByText("unreachable", { exact: true }).waitFor();
  const across = await map.locator("circle").evaluateAll((circles) => circles.map(({ cx }) => cx.baseVal.value));
  assert.equal(across[1], across[2]);
});

test("a link is added and removed, and its token is never shown", async (t) => {
  const { page, api, exactly, open, sees, press, confirm, dialog, space, rows } = await visit(t);
  const { file, token } = tokenFile({ token: "--allow read,write,take,remote" });
  const other = await startServer(["--memory", "--auth", file]);
  t.after(() => other.stop());
  await api("write", { type: "order", data: { total: 5 } });
  await api("write", { type: "order", data: { total: 500 } });
  await open("links");
  await press("Add a link");
  await dialog.locator("summary").click();
  const typed = {
    Name: "office",
    URL: "ftp://office",
    Token: token,
    "Forward type": "order",
    "Forward pattern": "total>9",
  };
  for (const [label, text] of Object.entries(typed)) await dialog.getByLabel(label, { exact: true }).fill(text);
  await press("Add");
  await sees(/^URL: /, dialog);
  await dialog.getByLabel("URL").fill(`tupled://127.0.0.1:${other.port}/${space}`);
  await confirm("Add");
  await sees("1 out, 0 in");
  assert.ok(!(await exactly("list", { type: "sys.link" })).includes(token) && !(await page.content()).includes(token));

  await press("Remove", rows);
  await confirm("Remove");
  await sees("This space has no links");
  assert.equal((await api("read", { type: "order" })).data.total, 5);
});
