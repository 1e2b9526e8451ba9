// The page offers a token what it may do, and no more.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { startServer, until } from "../../clients/typescript/test/support/server.js";
import { tokenFile, visit } from "./site.js";

const tokens = tokenFile({
  admin: "--allow admin",
  jobs: "--allow read,write,take --type job",
  keeper: "--allow admin --type job",
  shop: "--allow read --graph urn:shop:",
  lab: "--allow read --space lab",
  sensor: "--allow write",
});
const server = await startServer(["--memory", "--auth", tokens.file]);
after(() => server.stop());
const visitAs = (t, name) => visit(t, { on: server, token: tokens.admin, signedIn: tokens[name] });

test("a token that is bound to a type sees that type's counts and rate", async (t) => {
  const { page, api, open, sees } = await visitAs(t, "jobs");
  await api("write", { type: "mail", data: {} });
  await api("write", { type: "job", data: {} });
  await open("overview");
  await sees(/^1$/, page.locator('.tile[data-tone="ready"]'));
  const rate = page.locator('.legend [data-tone="written"] b');
  await until(async () => (await api("write", { type: "job", data: {} })) && (await rate.textContent()) !== "0");
});

test("a token that is bound to graphs is not told that the space is empty", async (t) => {
  const { page, api, open, sees } = await visitAs(t, "shop");
  await api("write", { type: "job", data: {} });
  await open("overview");
  await page.getByRole("link", { name: "counts what it may see" }).click();
  await sees("all 1");
});

test("menus, keys and buttons leave out what the token may not do", async (t) => {
  for (const name of ["jobs", "keeper"]) {
    const { page, api, open, press, sees, dialog, rows, space } = await visitAs(t, name);
    await api("write", { type: "job", data: {} });
    await open("spaces");
    await sees(space, rows);
    assert.equal(
      await page.getByRole("link", { name: /Rules|Settings|Links|Declared|Actions|Topics/ }).count(),
      0,
      name,
    );
    assert.equal(await page.getByRole("button", { name: "Drop…" }).count(), 0, name);
    await press("Keyboard");
    assert.doesNotMatch(await dialog.textContent(), /Rules/);
    await open("rules");
    await sees("This token may not see this");
  }
});

test("a token that may only write is offered only that", async (t) => {
  const { page, api, open, press, confirm, sees, dialog } = await visitAs(t, "sensor");
  await open("overview");
  await sees("This token may not see this");
  assert.deepEqual(await page.locator("nav a").allTextContents(), ["Load a file"]);
  await press("Write entry");
  await dialog.getByLabel("Type").fill("reading");
  await confirm("Write");
  assert.equal((await api("count", { type: "reading" })).count, 1);
});

test("a token for one space lands there, even while that is empty", async (t) => {
  for (const address of ["", "#/main/overview"]) {
    const { page, origin, sees } = await visitAs(t, "lab");
    await page.goto(`${origin}/${address}`);
    await sees("This space is empty");
    assert.match(page.url(), /#\/lab\/overview$/);
    assert.deepEqual(await page.getByLabel("Space").locator("option").allTextContents(), ["lab"]);
  }
});
