import assert from "node:assert/strict";
import { test } from "node:test";
import { scratchFolder, startServer, tupled, until } from "../../clients/typescript/test/support/server.js";
import { MARKUP, openPage, otherSite, startRoom } from "./room.js";
import { freePorts } from "./site.js";

test("an action's page fires on its one button, asks for missing fields, and keeps text as text", async (t) => {
  const { run } = await startRoom(t);
  const url = run("action", "add", "say", "note", "room=$.room", "text=$.text", "--label", MARKUP, "--rate", "1/1h");
  const page = await openPage(t, `${url}?room=${encodeURIComponent(MARKUP)}`);
  assert.deepEqual(await page.getByRole("button").allTextContents(), [MARKUP]);
  assert.equal(await page.title(), MARKUP);
  assert.equal(await page.getByRole("textbox").count(), 1);
  assert.equal(run("list", "note"), "");

  const press = async () => {
    await page.getByLabel("text").fill('café "21" & more');
    await page.getByRole("button").click();
  };
  await press();
  await page.getByText("Done.").waitFor();
  assert.deepEqual(JSON.parse(run("take", "note")).data, { room: MARKUP, text: 'café "21" & more' });
  await press();
  assert.match(await page.getByRole("alert").textContent(), /rate is 1 in 1h/);
  assert.equal(run("list", "note"), "");

  run("action", "remove", "say");
  await page.goto(url);
  assert.equal(await page.locator("main").innerText(), "There is no action at this address");
});

test("another site's link, form and script send things to a display", async (t) => {
  const { run, origin } = await startRoom(t);
  const show = { type: "display.show", data: { text: "$.text" }, to: { device: "front" }, key: "front" };
  const url = run("action", "add", "say", "--get", "--write", JSON.stringify(show));
  const display = await openPage(t, `${origin}/display?device=front`);
  const form = `<form method="post" action="${url}"><button name="text" value="by form">Post</button></form>`;
  const wiki = await otherSite(t, `<a href="${url}?text=by+link">Go</a>${form}`);
  const page = await openPage(t, wiki.url);
  for (const [role, text] of [
    ["link", "by link"],
    ["button", "by form"],
  ]) {
    await page.getByRole(role).click();
    await page.getByText("Done.").waitFor();
    await display.getByText(text).waitFor();
    await page.goto(wiki.url);
  }
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: '{"text":"by script"}' };
  const reply = await page.evaluate(async ([url, post]) => (await fetch(url, post)).json(), [url, post]);
  assert.deepEqual(reply, { ok: true });
  await display.getByText("by script").waitFor();
});

test("an action works on every node of a cluster, under one rate, and after the leader is lost", async (t) => {
  const ports = await freePorts(3);
  const list = ports.map((port) => `127.0.0.1:${port}`).join(",");
  const nodes = await Promise.all(
    ports.map((port) => startServer(["--data", scratchFolder(), "--cluster", list], port)),
  );
  t.after(() => Promise.all(nodes.map((node) => node.stop())));
  const at = (port, path, options) => fetch(`http://127.0.0.1:${port}${path}`, options);
  await until(async () => (await Promise.all(ports.map((port) => at(port, "/readyz")))).every(({ ok }) => ok));
  const run = (...words) => tupled(...words, "--url", `tupled://${list}`, "--timeout", "1m");
  const { pathname } = new URL(run("action", "add", "bell", "bell", "by=$.by", "--rate", "3/1h"));
  const ring = async (port) =>
    (await at(port, pathname, { method: "POST", body: `by=${port}`, headers: { "idempotency-key": `${port}` } }))
      .status;

  for (const status of [200, 429]) for (const port of ports) assert.equal(await ring(port), status);
  for (const port of ports) assert.match(await (await at(port, pathname)).text(), /<button>bell</);
  const rung = () =>
    run("list", "bell")
      .split("\n")
      .map((line) => Number(JSON.parse(line).data.by));
  assert.deepEqual(rung(), ports);

  const { leader } = await (await at(ports[0], "/v1/cluster")).json();
  const lost = nodes.find(({ port }) => leader.endsWith(`:${port}`));
  await lost.stop();
  const survivor = ports.find((port) => port !== lost.port);
  await until(async () => (await ring(survivor)) === 200);
  assert.deepEqual(rung(), ports, "the repeat of a key wrote nothing");
});
