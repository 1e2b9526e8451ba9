// Drives the copy of the dashboard that is built into the binary.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { scratchFolder, startServer, tupled, until } from "../../clients/typescript/test/support/server.js";
import { visit, writes } from "./site.js";

const VIEWS = ["overview", "entries", "live", "callers", "explain", "sparql", "rules", "types", "settings", "spaces"];

test("the overview counts by type and state, and its charts move", async (t) => {
  const { page, api, open, sees, rows } = await visit(t);
  await open("overview");
  await sees("This space is empty");
  await api(
    "atomic",
    writes(3, (n) => ({ type: "job", data: {}, delay: n === 0 ? "1h" : "0" })),
  );
  await sees("ready 2", page.locator(".legend"));
  await sees("delayed 1", page.locator(".legend"));
  await rows.locator('a[data-tone="delayed"]').click();
  await sees("delayed", rows.locator(".badge"));
  assert.equal(await rows.count(), 1);
});

test("a search pages both ways, and its link shows the same page", async (t) => {
  const { page, api, open, press, sees, rows } = await visit(t);
  await api(
    "atomic",
    writes(130, (n) => ({ type: "job.resize", data: { n } })),
  );
  await api("write", { type: "mail", data: { n: 500 } });
  await open("entries");
  await page.getByLabel("Type", { exact: true }).fill("job");
  await page.getByLabel("Pattern").fill("n>=70");
  await press("Search");
  await sees("all 60");
  await sees('{"n":119}');
  assert.equal(await rows.count(), 50);
  await press("Next");
  await sees('{"n":129}');
  await press("Previous");
  await sees('{"n":70}');
  await press("Next");
  await page.reload();
  await sees('{"n":120}');
  assert.equal(await rows.count(), 10);
  await page.getByLabel("Pattern").fill('{"n":{"$near":1}}');
  await press("Search");
  await sees("$near", page.getByRole("alert"));
});

test("an entry is written, shown, edited and resubmitted exactly as typed", async (t) => {
  const { page, api, exactly, open, press, confirm, sees, dialog, rows } = await visit(t);
  const data = '{"z":18446744073709551615,"2":1.0,"1":null}';
  await open("entries");
  await press("Write entry");
  await dialog.getByLabel("Type").fill("job");
  await dialog.getByLabel("Data").fill("{oops");
  await press("Write", dialog);
  await sees("The data is not JSON", dialog);
  await dialog.getByLabel("Data").fill(data);
  await confirm("Write");
  await sees(data, rows);
  const { id } = await api("read", { type: "job" });

  await page.getByRole("link", { name: id, exact: true }).click();
  await press("Edit");
  await dialog.getByLabel("Data").fill((await dialog.getByLabel("Data").inputValue()).replace("615", "614"));
  await confirm("Save");
  assert.ok((await exactly("show", { id })).includes(data.replace("615", "614")));

  await sees("18446744073709551614");
  await press("Resubmit");
  await confirm("Resubmit");
  const listed = await exactly("list", { type: "job" });
  assert.ok(listed.includes(data.replace("615", "614")) && !listed.includes(`"${id}"`), listed);
});

test("an edit does not overwrite someone else's change", async (t) => {
  const { api, open, press, sees, dialog } = await visit(t);
  const { id } = await api("write", { type: "job", data: { n: 1 } });
  await open(`entry?id=${id}`);
  await press("Edit");
  await api("update", { id, patch: { n: 2 } });
  await dialog.getByLabel("Data").fill('{"n":3}');
  await press("Save", dialog);
  await sees("version", dialog.getByRole("alert"));
  assert.equal((await api("show", { id })).data.n, 2);
});

test("a running job is cancelled, and its holder learns of it", async (t) => {
  const { api, open, press, confirm, sees, rows } = await visit(t);
  await api("write", { type: "job", data: {} });
  const { claim } = await api("claim", { type: "job", lease: "10m", as: { app: "worker-7" } });
  await open("callers");
  await sees("worker-7", rows);
  await press("Cancel job");
  await confirm("Cancel job");
  await sees("Nothing is claimed");
  assert.equal((await api("renew", { claim })).error.code, "LOST");
});

test("a dead entry is retried and taken, and a purge removes only what was searched for", async (t) => {
  const { api, open, press, confirm, sees, dialog } = await visit(t);
  const { id } = await api("write", { type: "job", data: { name: "cat" }, to: { device: "a" } });
  const { claim } = await api("claim", { type: "job", as: { device: "a" } });
  await api("fail", { claim, error: "no such image", retry: false });
  await open(`entry?id=${id}`);
  await sees("no such image");
  await press("Retry");
  await press("Take");
  await confirm("Take");
  await sees('"cat"', dialog);
  await api(
    "atomic",
    writes(5, (n) => ({ type: "job", data: { n } })),
  );
  await open("entries?pattern=n<2");
  await press("Purge…");
  await sees("Purge 2 entries?");
  await confirm("Purge");
  assert.deepEqual(
    (await api("list", { type: "*" })).entries.map(({ data }) => data.n),
    [2, 3, 4],
  );
});

test("the live tail shows changes, misses none during a pause, and filters", async (t) => {
  const { page, api, open, press, sees, rows } = await visit(t);
  await open("live?type=job");
  await sees(/^Live$/);
  await api("write", { type: "mail", data: { n: 0 } });
  await api("write", { type: "job", data: { n: 1 } });
  await api("take", { type: "job" });
  await sees("taken", rows);
  await press("Pause");
  await api(
    "atomic",
    writes(2, (n) => ({ type: n === 0 ? "job" : "mail", data: { n: 2 } })),
  );
  // The menu's count shows that the page has heard from the server since the write.
  await sees(/^3$/, page.getByRole("link", { name: "Entries" }));
  assert.equal(await rows.count(), 2);
  await press("Resume");
  await sees('{"n":2}');
  assert.deepEqual(await rows.locator(".badge").allTextContents(), ["written", "taken", "written"]);
  await press("taken");
  assert.deepEqual(await rows.locator(".badge").allTextContents(), ["taken"]);
  assert.match(page.url(), /events=taken/);
});

test("it says why nobody takes an entry, and why a waiter gets nothing", async (t) => {
  const { page, api, open, sees, wait, rows } = await visit(t);
  const { id } = await api("write", { type: "job.train", data: { gpu_gb: 80 }, lane: "a" });
  const behind = await api("write", { type: "job.train", data: { gpu_gb: 99 }, lane: "a" });
  await open(`entry?id=${id}`);
  await sees("Nobody is waiting to take or claim job.train");
  await wait("claim", { type: "job", pattern: { gpu_gb: { $lte: 24 } }, as: { device: "small-gpu" } });
  await sees("small-gpu");
  await sees("gpu_gb", page.locator(".reason"));
  await open(`entry?id=${behind.id}`);
  await sees("behind another entry in the lane");
  await open("callers");
  await rows.getByRole("link", { name: "Why?" }).click();
  await sees("Nothing matches.");
  await sees("gpu_gb", page.locator(".reason"));
});

test("a rule is made, edited and removed, and fires as edited", async (t) => {
  const { api, open, press, confirm, sees, dialog } = await visit(t);
  await open("rules");
  await press("New rule");
  await dialog.getByLabel("Name").fill("hall");
  await dialog.getByLabel("On type").fill("switch");
  await dialog.getByLabel("Write type").fill("sys.rule");
  await press("Save", dialog);
  await sees("sys", dialog.getByRole("alert"));
  await dialog.getByLabel("Write type").fill("lamp");
  await confirm("Save");
  await press("Edit");
  await dialog.getByLabel("Data").fill('{"room":"$.room"}');
  await dialog.getByLabel("Consume").check();
  await confirm("Save");
  assert.equal((await api("write", { type: "switch", data: { room: "hall" } })).consumed, true);
  assert.deepEqual((await api("take", { type: "lamp" })).data, { room: "hall" });
  await sees("In place of");
  await press("Remove");
  await confirm("Remove");
  await sees("No rules yet");
});

test("a type is declared from an example, and settings are saved", async (t) => {
  const { api, open, press, confirm, sees, dialog } = await visit(t);
  await api(
    "atomic",
    writes(2, (n) => ({ type: "job", data: { w: n === 0 ? 640 : "wide", $ref: "x" } })),
  );
  await open("types");
  await press("Declare a type");
  await dialog.getByLabel("Type").fill("job");
  await press("Suggest from an entry");
  await sees("This is the shape of");
  await press("Test on the space");
  await sees("1 entry does not fit");
  await confirm("Save");
  assert.equal((await api("write", { type: "job", data: { w: "wide", $ref: "x" } })).error.code, "INVALID");
  await open("settings");
  await sees("no limit");
  await press("Edit");
  await dialog.getByLabel("Time to live").fill("1h");
  await confirm("Save");
  const { id } = await api("write", { type: "note", data: {} });
  assert.ok((await api("show", { id })).expires_at);
});

test("markup and escapes in any field are shown as text, and fit a narrow screen", async (t) => {
  const { page, api, open, sees, wait } = await visit(t, { viewport: { width: 375, height: 700 } });
  const markup = "<script>globalThis.ran=1</script><img src=x>";
  await open("live");
  await sees(/^Live$/);
  const entry = { type: "job", data: { [markup]: markup }, key: markup, lane: markup, as: { app: markup } };
  const { id } = await api("write", entry);
  const { claim } = await api("claim", { type: "job" });
  await api("fail", { claim, error: `\u001b[31m\u202e${markup}`, retry: false });
  await api("write", { type: "sys.rule", key: markup, data: { type: "a", write: [{ type: "b", data: [markup] }] } });
  await wait("take", { type: "job", pattern: { x: markup }, as: { app: markup } });
  const explain = `explain?${new URLSearchParams({ pattern: JSON.stringify({ [markup]: 1 }) })}`;
  for (const view of ["live", "entries", "callers", "rules", explain, `entry?id=${id}`]) {
    if (view !== "live") await open(view);
    await page
      .locator(`nav a[aria-current][href$="${view.startsWith("entry?") ? "entries" : view.split("?")[0]}"]`)
      .waitFor();
    await sees(markup, page.locator("main"));
    assert.equal(await page.locator("main script, main img").count(), 0, view);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), view);
  }
  await sees("\\u001b[31m\\u202e<script>");
  assert.equal(await page.evaluate(() => globalThis.ran), undefined);
});

test("the keyboard reaches views, rows and dialogs, and the theme is remembered", async (t) => {
  const { page, api, open, press, sees, dialog, rows } = await visit(t);
  const { id } = await api("write", { type: "job", data: {} });
  await open("overview");
  await sees("job", rows);
  await page.keyboard.type("ge");
  await sees(id, rows);
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await sees(`Entry ${id}`);
  await page.keyboard.type("wnote");
  await page.keyboard.press("Control+Enter");
  await dialog.waitFor({ state: "hidden" });
  assert.equal((await api("count", { type: "note" })).count, 1);
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await press("Theme: auto");
  await press("Theme: light");
  await page.reload();
  await sees("Theme: dark");
  assert.notEqual(await background(), light);
});

test("every view of an empty space renders without an error", async (t) => {
  const { page, open } = await visit(t);
  for (const view of VIEWS) {
    await open(view);
    await page.locator(`nav a[aria-current][href$="${view}"]`).waitFor();
    await until(async () => (await page.locator(".loading").count()) === 0);
    assert.deepEqual(await page.locator(".problem").allTextContents(), [], view);
  }
});

test("a space is dropped only after its name is typed", async (t) => {
  const { api, open, press, confirm, sees, dialog, rows, space, page } = await visit(t);
  await api("write", { type: "job", data: {} });
  await open("spaces");
  await press("Drop…", rows.filter({ has: page.getByRole("link", { name: space, exact: true }) }));
  await dialog.getByRole("textbox").fill("another");
  await press("Drop", dialog);
  await sees("to confirm", dialog);
  await dialog.getByRole("textbox").fill(space);
  await confirm("Drop");
  assert.equal((await api("count", { type: "*" })).count, 0);
});

test("a token signs in, shows only what it may do, and stops working when removed", async (t) => {
  const file = join(scratchFolder(), "tokens");
  const admin = tupled("token", "add", "ops", "--file", file, "--allow", "admin");
  const reader = tupled("token", "add", "viewer", "--file", file, "--allow", "read");
  const guarded = await startServer(["--memory", "--auth", file]);
  t.after(() => guarded.stop());
  const { page, api, open, press, sees, rows } = await visit(t, { on: guarded, token: admin });
  const signIn = async (token) => {
    await page.getByLabel("Token").fill(token);
    await press("Sign in");
  };
  await api("write", { type: "job", data: { name: "secret" } });
  await open("entries");
  await signIn("wrong");
  await sees("does not know that token");
  await signIn(admin);
  await sees("secret", rows);
  await page.reload();
  await sees("Write entry");
  assert.ok(!page.url().includes(admin));
  await press("Sign out ops");
  await signIn(reader);
  await sees("secret", rows);
  assert.equal(await page.getByRole("button", { name: /Write entry|Delete|Purge/ }).count(), 0);
  tupled("token", "remove", "viewer", "--file", file);
  await sees("no longer accepted");
  assert.equal(await page.getByText("secret").count(), 0);
});

test("it says when the server is away, and carries on when it is back", async (t) => {
  let own = await startServer();
  t.after(() => own.stop());
  const { page, api, open, sees } = await visit(t, { on: own });
  await open("live");
  await sees(/^Live$/);
  await own.stop();
  await sees("The server is not answering");
  own = await startServer(["--memory"], own.port);
  await page.getByText("The server is not answering").waitFor({ state: "hidden" });
  await until(async () => {
    await api("write", { type: "job", data: { name: "afterwards" } });
    return page.getByText("afterwards").count();
  });
});
