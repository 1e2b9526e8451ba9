// The board, a job's page, dead entries, workers and throughput.

import assert from "node:assert/strict";
import { test } from "node:test";
import { startServer, until } from "../../clients/typescript/test/support/server.js";
import { finish, hold, kill, stateOf, submit } from "./farm.js";
import { tokenFile, visit } from "./site.js";

const countsOn = (page) => page.locator(".heads b").allTextContents();
const reads = (page, expected) => until(async () => (await countsOn(page)).join() === expected);

test("the board has each job in its column, follows it, and is narrowed by a template", async (t) => {
  const { page, api, open, sees, press } = await visit(t);
  const column = (name) => page.getByRole("region", { name, exact: true });
  const ready = await submit(api, "job", { name: "<b>next</b>", size: 1 });
  await submit(api, "job", { name: "after", size: 1 }, { needs: [ready] });
  await submit(api, "job", { name: "later", size: 2 }, { delay: "1h" });
  await hold(api, await submit(api, "job", { name: "running", size: 2 }), { instance: "gpu-7" });
  await kill(api, await submit(api, "job", { name: "broken", size: 2 }), "trace\nno such file");
  for (let n = 0; n < 14; n++) await finish(api, await submit(api, "job", { name: `old-${n}`, size: 3 }));
  await api("write", { type: "worker", key: "gpu-7", data: {} });

  await open("board");
  await reads(page, "1,1,1,1,14,1");
  const expected = { blocked: "after", delayed: "later", ready: "<b>next</b>", claimed: "gpu-7", dead: "no such file" };
  for (const [state, text] of Object.entries(expected)) await sees(text, column(state));
  assert.match(await column("done").getByRole("link").first().textContent(), /old-13/);

  await finish(api, ready);
  await sees("after", column("ready"));
  await page.getByLabel("Pattern").fill("size<=1");
  await press("Show");
  await reads(page, "0,0,1,0,1,0");
});

test("the board groups by a field, with every digit, and opens a group's jobs", async (t) => {
  const { page, api, exactly, open, sees, press, space } = await visit(t);
  await open("board");
  for (const [id, name] of [
    ["9007199254740993", "odd"],
    ["9007199254740992", "even"],
  ]) {
    const data = `{"type":"job","data":{"name":"${name}","who":{"id":${id}}}}`;
    await fetch(new URL(`/v1/spaces/${space}/write`, page.url()), { method: "POST", body: data });
  }
  await kill(api, await submit(api, "job", { name: "nobody's" }), "lost");
  assert.match(await exactly("list", { type: "job" }), /740993/);
  await page.getByLabel("Group by").fill("who.id");
  await press("Show");
  await reads(page, "0,0,2,0,0,1");
  await press("9007199254740993");
  await until(async () => (await page.locator(".job p").allTextContents()).join() === "odd");
  await press("without the field");
  await sees("nobody's", page.getByRole("region", { name: "dead" }));
  await page.reload();
  await sees("nobody's");
});

test("a job's page has its attempts, progress, body, result and what holds it back", async (t) => {
  const { page, api, open, sees, press } = await visit(t);
  const body = Buffer.from("<script>größe</script>");
  const id = await submit(api, "job", {}, { body: body.toString("base64"), content_type: "text/html" });
  for (const error of ["first fault", "second fault"]) {
    await api("fail", { claim: (await hold(api, id)).claim, error, delay: "0" });
  }
  const { claim } = await hold(api, id, { instance: "gpu-7" });
  await api("renew", { claim, progress: { done: 3, total: 4 } });
  await open(`entry?id=${id}`);
  const attempts = page.locator(".timeline li");
  await sees("gpu-7", attempts);
  assert.match((await attempts.allTextContents()).join("|"), /^Running.*\|.*second fault\|.*first fault$/);
  assert.equal(await page.getByRole("progressbar").evaluate((bar) => bar.position), 0.75);
  await sees("<script>größe</script>");
  const [download] = await Promise.all([page.waitForEvent("download"), press("Download")]);
  assert.deepEqual(Buffer.concat(await (await download.createReadStream()).toArray()), body);

  await api("write", { type: "sys.limit", key: "one", data: { type: "job", running: 1 } });
  await open(`entry?id=${await submit(api, "job")}`);
  await page.getByRole("list", { name: "It waits for" }).getByRole("link", { name: id }).click();
  await api("ack", { claim, result: "forty pages" });
  await sees("forty pages");
  await sees("Done", attempts);
});

test("dead entries are grouped by their error's last line, and a retry hits only those that were counted", async (t) => {
  const { page, api, open, sees, press, confirm, dialog } = await visit(t);
  const full = [await kill(api, await submit(api, "job"), "at a.py\nOSError: disk full\n")];
  full.push(await kill(api, await submit(api, "job"), "at b.py\nOSError: disk full"));
  const other = await kill(api, await submit(api, "job"), "OSError: disk full\nKeyError: <w>");
  const late = await submit(api, "job");
  await open("dead");
  await sees("3 entries, with 2 different errors.");
  await press("OSError: disk full");
  await sees("at b.py");

  await press("Retry", page.locator(".cause-group header", { hasText: "disk full" }));
  await sees("Retry 2 dead entries?", dialog);
  await kill(api, late, "OSError: disk full");
  await confirm("Retry");
  const states = await Promise.all([...full, other, late].map((id) => stateOf(api, id)));
  assert.deepEqual(states, ["ready", "ready", "dead", "dead"]);

  await press("Purge", page.locator(".cause-group header", { hasText: "KeyError: <w>" }));
  await confirm("Purge");
  await sees("1 entry, with 1 different error.");
  assert.deepEqual([await stateOf(api, other), await stateOf(api, late)], ["deleted", "dead"]);
});

test("workers and agents are listed with what they hold, for as long as they are there", async (t) => {
  const { page, api, open, sees } = await visit(t);
  const member = (name) => page.getByRole("article", { name, exact: true });
  await api("write", { type: "worker", key: "box:1", data: { tasks: ["resize"], capacity: 4, done: 12 } });
  await api("write", { type: "worker", key: "box:1:2", data: { tasks: ["mail"], capacity: 1 } });
  await api("write", { type: "worker", data: ["not", "what", "a", "library", "writes"] });
  const ada = await api("write", { type: "agent", key: "ada", data: { name: "ada" }, as: { instance: "ada" } });
  await hold(api, await submit(api, "resize", { file: "cat.png" }), { instance: "box:1" });
  await hold(api, await submit(api, "mail", { to: "grace" }), { instance: "box:1" });
  await hold(api, await submit(api, "lock", { name: "door" }), { app: "cron" });
  const { claim } = await hold(api, await submit(api, "task"), { instance: "ada" });
  await api("renew", { claim, progress: "halfway through the tests" });

  await open("workers");
  for (const text of ["cat.png", "1 of 4", "12 done"]) await sees(text, member("box:1"));
  await sees("grace", member("box:1:2"));
  await sees("halfway through the tests", page.getByRole("region", { name: "Agents" }));
  await sees("door", page.getByRole("region", { name: "Other holders" }));
  await api("delete", { id: ada.id });
  await sees("halfway through the tests", page.getByRole("region", { name: "Other holders" }));
  await page.getByLabel("Find").fill("mail");
  await member("box:1").waitFor({ state: "detached" });
  await member("box:1:2").waitFor();
});

test("throughput is charted for each type, and only for those asked for", async (t) => {
  const { page, api, open, sees, press, rows } = await visit(t);
  await open("throughput");
  await sees("Nothing has been taken or claimed");
  for (const type of ["job.fast", "job.fast", "mail"]) await finish(api, await submit(api, type));
  await until(async () => /^job\.fast20\d/.test(await rows.first().textContent()));
  const legends = page.locator(".legend");
  await until(async () =>
    (await legends.allTextContents()).every((text) => /job\.fast [\d.]+m?s?mail [\d.]+/.test(text)),
  );
  assert.equal(await legends.count(), 3);
  await page.getByLabel("Type").fill("mail");
  await press("Show");
  await until(async () => (await rows.count()) === 1 && !(await legends.first().textContent()).includes("job"));
});

test("a token that may only read one type sees its jobs on every view, and is offered no action", async (t) => {
  const { file, admin, reader } = tokenFile({ admin: "--allow admin", reader: "--allow read --type job" });
  const on = await startServer(["--memory", "--auth", file]);
  t.after(() => on.stop());
  const { page, api, open, sees } = await visit(t, { on, token: admin, signedIn: reader });
  const broken = await kill(api, await submit(api, "job"), "out of paper");
  await submit(api, "job", {}, { needs: [broken] });
  await hold(api, await submit(api, "job"), { instance: "gpu-7" });
  await kill(api, await submit(api, "payroll"), "a secret");
  const views = { board: "gpu-7", dead: "out of paper", [`flow?id=${broken}`]: "out of paper", workers: "gpu-7" };
  for (const [view, text] of Object.entries(views)) {
    await open(view);
    await page.getByRole("heading", { level: 1, name: view.slice(0, 4) }).waitFor();
    await sees(text);
    assert.doesNotMatch(await page.locator(".shell").textContent(), /secret|Retry|Cancel|Purge|Limits|Load a file/);
  }
});

test("the buttons on dead entries heed a pattern that is typed but not yet searched for", async (t) => {
  const { page, api, open, sees, press, confirm } = await visit(t);
  const ids = [];
  for (const n of [1, 2, 3]) ids.push(await kill(api, await submit(api, "job", { n }), "disk full"));
  await open("dead");
  await page.getByLabel("Pattern").fill("n<");
  await press("Purge all");
  await sees("Pattern: Write the pattern as JSON");
  await page.getByLabel("Pattern").fill("n=1");
  await press("Purge all");
  await confirm("Purge");
  await page.getByLabel("Pattern").fill("n=2");
  await press("Retry");
  await confirm("Retry");
  assert.deepEqual(await Promise.all(ids.map((id) => stateOf(api, id))), ["deleted", "ready", "dead"]);
});

test("a search for jobs that the server refuses names the field", async (t) => {
  const { open, sees } = await visit(t);
  for (const view of ["board", "dead", "flows"]) {
    await open(`${view}?type=my+${view}`);
    await sees(`Type: "my ${view}" is not a type`);
  }
  await open("board?by=a..b");
  await sees(/^Group by: /);
});

test("no data in a worker's entry hides the other workers", async (t) => {
  const { api, open, sees } = await visit(t);
  await api("write", { type: "worker", key: "odd", data: { host: { toString: 1 }, tasks: [{ toString: 1 }] } });
  await api("write", { type: "worker", key: "box:1", data: {} });
  await open("workers");
  await sees("box:1");
});
