// The dashboard across a link between two servers that have tokens.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { startServer, until } from "../../clients/typescript/test/support/server.js";
import { tokenFile, visit } from "./site.js";

const near = tokenFile({ admin: "--allow admin", roamer: "--allow read,remote", homebody: "--allow read" });
const far = tokenFile({ admin: "--allow admin", branch: "--allow read,write,take,remote" });
const [branch, office] = await Promise.all([near, far].map(({ file }) => startServer(["--memory", "--auth", file])));
after(() => Promise.all([branch.stop(), office.stop()]));

/** A page at the branch, whose space is linked to one at the office. */
async function visitLinked(t, name) {
  const site = await visit(t, { on: branch, token: near.admin, signedIn: near[name] });
  const data = { url: `tupled://127.0.0.1:${office.port}/${site.space}`, token: far.branch };
  await site.api("write", { type: "sys.link", key: "office", data });
  const atOffice = async (op, body) => {
    const sending = { method: "POST", headers: { authorization: `Bearer ${far.admin}` }, body: JSON.stringify(body) };
    return (await fetch(`http://127.0.0.1:${office.port}/v1/spaces/${site.space}/${op}`, sending)).json();
  };
  await atOffice("write", { type: "job", data: { at: "office" } });
  await site.api("write", { type: "job", data: { at: "branch" } });
  await until(async () => (await site.api("count", { type: "job", scope: "all" })).count === 2);
  return { ...site, atOffice };
}

test("the links view shows a link that a token admits, why another is refused, and neither token", async (t) => {
  const { page, api, open, sees, rows } = await visitLinked(t, "admin");
  const data = { url: `tupled://127.0.0.1:${office.port}/other`, token: near.homebody };
  await api("write", { type: "sys.link", key: "stranger", data });
  await open("links");
  await sees(/^up$/, rows.filter({ hasText: "office" }));
  await sees(/^refused$/, rows.filter({ hasText: "stranger" }));
  await sees("token", rows.filter({ hasText: "stranger" }));
  await open("entries?type=sys.link");
  await sees("stranger", rows);
  for (const token of [far.branch, near.homebody]) assert.ok(!(await page.content()).includes(token));
});

test("a search covers this space, a named one or all, and offers no action on another's entry", async (t) => {
  const { page, open, press, sees, rows } = await visitLinked(t, "admin");
  await open("entries");
  for (const [where, found] of [
    ["All spaces", ["branch", "office"]],
    ["office", ["office"]],
    ["This space", ["branch"]],
  ]) {
    await page.getByLabel("Where").selectOption(where);
    await press("Search");
    const expected = found.map((at) => `{"at":"${at}"}`).join();
    await until(async () => (await rows.locator("td.wide").allTextContents()).join() === expected);
    await sees(`all ${found.length}`);
    assert.equal(await page.getByRole("button", { name: "Purge…" }).count(), where === "This space" ? 1 : 0);
    assert.equal(await rows.filter({ hasText: '"office"' }).locator("a, .danger").count(), 0);
  }
});

test("the write form sends to a named space, and the tail of all spaces sees it arrive", async (t) => {
  const { page, open, press, confirm, sees, dialog, rows, atOffice } = await visitLinked(t, "admin");
  await open("live?type=order&scope=all");
  await sees(/^Live$/);
  await press("Write entry");
  await dialog.getByLabel("Type").fill("order");
  await dialog.getByLabel("Send to").selectOption("office");
  await confirm("Write");
  await sees("office", rows);
  await sees("here", rows);
  assert.equal(await rows.filter({ hasText: "office" }).locator("a").count(), 0);
  assert.equal((await atOffice("count", { type: "order" })).count, 1);
  assert.equal(await page.getByLabel("Where").inputValue(), "all");
});

test("only a token that may look across links is offered a scope, and what is out of reach is named", async (t) => {
  const homebody = await visitLinked(t, "homebody");
  await homebody.open("entries");
  await homebody.sees("branch", homebody.rows);
  assert.equal(await homebody.page.getByLabel("Where").isVisible(), false);

  const { page, open, press, sees, rows } = await visitLinked(t, "roamer");
  await open("entries");
  await page.getByLabel("Where").fill("all");
  await press("Search");
  await sees('"office"', rows);
  await office.stop();
  await sees("cannot be reached: office");
});
