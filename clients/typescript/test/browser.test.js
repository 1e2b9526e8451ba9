import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { chromium } from "playwright-core";
import { connect } from "tupled";
import { launch } from "./support/chromium.js";
import { startProxy } from "./support/proxy.js";
import { startServer, until } from "./support/server.js";

const site = createServer(async (request, response) => {
  const isScript = /^\/(dist|test\/support)\/\w+\.js$/.test(request.url);
  response.setHeader("content-type", isScript ? "text/javascript" : "text/html");
  response.end(isScript ? await readFile(new URL(`..${request.url}`, import.meta.url)) : "<title>test</title>");
});
await once(site.listen(0, "127.0.0.1"), "listening");
const origin = `http://127.0.0.1:${site.address().port}`;
const server = await startServer(["--memory", "--allow-origin", origin]);
const browser = await launch(chromium);
const context = await browser.newContext();
after(async () => {
  await browser.close();
  site.close();
  await server.stop();
});

async function openPage(t, from = origin) {
  const page = await context.newPage();
  t.after(() => page.close());
  await page.goto(from);
  await page.evaluate(async () => {
    globalThis.tupled = await import("/dist/browser.js");
  });
  return page;
}

test("the shared cases pass in Chromium", async (t) => {
  const page = await openPage(t);
  const text = readFileSync(new URL("../../cases.json", import.meta.url), "utf8");
  for (const [index, { name }] of JSON.parse(text).cases.entries()) {
    const run = async ([text, index, url]) => {
      const [{ parse }, { runCase }] = await Promise.all([import("/dist/json.js"), import("/test/support/cases.js")]);
      await runCase(tupled, url, parse(text).cases[index]);
    };
    await t.test(name, () => page.evaluate(run, [text, index, server.freshUrl()]));
  }
});

test("more waits than a browser has connections, in two tabs, hold up no other call", async (t) => {
  const url = server.freshUrl();
  const observer = await connect(url);
  t.after(() => observer.close());
  const pages = [await openPage(t), await openPage(t)];
  for (const [tab, page] of pages.entries()) {
    const wait = async ([url, tab]) => {
      globalThis.space = await tupled.connect(url);
      globalThis.takes = Promise.all(Array.from({ length: 10 }, (_, n) => space.take("job", { n: tab * 10 + n })));
    };
    await page.evaluate(wait, [url, tab]);
  }
  await until(async () => (await observer.waiters()).waiters.length >= 4);
  await pages[1].evaluate(async () => {
    for (let n = 19; n >= 0; n--) await space.write("job", { n });
  });
  const taken = await Promise.all(
    pages.map((page) => page.evaluate(async () => (await takes).map(({ data }) => data.n))),
  );
  assert.deepEqual(taken.flat(), [...Array(20).keys()]);
});

test("a follower with no connection to spare still gets every change", async (t) => {
  const page = await openPage(t);
  const seen = await page.evaluate(async (url) => {
    const space = await tupled.connect(url);
    const followers = Array.from({ length: 8 }, () => space.follow("tick"));
    await Promise.all(followers.map(({ started }) => started));
    const firsts = followers.map((follower) => follower[Symbol.asyncIterator]().next());
    await space.count("tick");
    await space.write("tick", { n: 2n ** 64n - 1n });
    return (await Promise.all(firsts)).map(({ value }) => value.entry.data.n);
  }, server.freshUrl());
  assert.deepEqual(seen, Array(8).fill(2n ** 64n - 1n));
});

test("a read with no connection to spare sees an entry that is taken at once", async (t) => {
  const url = server.freshUrl();
  const other = await connect(url);
  t.after(() => other.close());
  const page = await openPage(t);
  await page.evaluate(async (url) => {
    globalThis.space = await tupled.connect(url, { identity: { device: "front", group: ["lab", "hall"] } });
    for (let n = 0; n < 4; n++) space.take("never").catch(() => {});
  }, url);
  await until(async () => (await other.waiters()).waiters.length === 4);
  const looked = new Set();
  page.on("response", (reply) => reply.url().endsWith("/read") && looked.add(reply.request().postDataJSON().type));
  await page.evaluate(() => {
    const [pattern, wait] = [{ n: 1 }, "20s"];
    globalThis.reads = Promise.all([
      space.read("plain", pattern, { wait }),
      space.read("routed", {}, { wait }),
      space.read("pair", {}, { wait, limit: 5, min: 2, order: "-data.n" }),
      space.read("none", {}, { wait: "300ms" }),
    ]);
    pattern.n = 0;
  });
  await until(() => ["plain", "routed", "pair"].every((type) => looked.has(type)));

  const pass = async (type, entries, as) => {
    const taking = other.take(type, {}, { limit: entries.length, min: entries.length, as });
    await until(async () => (await other.waiters()).waiters.some((waiter) => waiter.type === type));
    for (const [n, options] of entries) await other.write(type, { n }, options);
    await taking;
  };
  await pass("plain", [[0]]);
  await pass("plain", [[1, { body: Uint8Array.of(255) }]]);
  await pass("routed", [[1, { to: { device: "back" } }]], { device: "back" });
  await pass("routed", [[2, { to: { group: "lab" } }]], { group: "lab" });
  await pass("pair", [[1]]);
  await pass("pair", [[2], [3]]);
  const seen = await page.evaluate(async () => {
    const [plain, routed, pair, none] = await reads;
    return [plain?.data.n, plain?.body[0], routed?.data.n, pair?.map(({ data }) => data.n), none];
  });
  assert.deepEqual(seen, [1, 255, 2, [3, 2], null]);
});

test("a take whose reply is cut off gets the same entry again, and an aborted one gives it back", async (t) => {
  const proxy = await startProxy(server.port);
  t.after(() => proxy.stop());
  const page = await openPage(t);
  proxy.judge = (chunk, isReply) => (isReply && chunk.includes("first") && proxy.cuts < 3 ? "cut" : 0);
  const url = server.freshUrl("tupled", proxy.port);
  const taken = await page.evaluate(async (url) => {
    globalThis.space = await tupled.connect(url);
    await space.write("job", { name: "first" });
    await space.write("job", { name: "second" });
    return (await space.take("job")).data;
  }, url);
  assert.deepEqual([taken, proxy.cuts], [{ name: "first" }, 3]);

  let wasTaken = false;
  proxy.judge = (chunk, isReply) => {
    if (!isReply || wasTaken || !chunk.includes("second")) return 0;
    wasTaken = true;
    return "lose";
  };
  await page.evaluate(() => {
    globalThis.stopper = new AbortController();
    space.take("job", {}, { signal: stopper.signal }).catch(() => {});
  });
  await until(() => wasTaken);
  const again = await page.evaluate(async () => {
    stopper.abort();
    return (await space.take("job")).data;
  });
  assert.deepEqual(again, { name: "second" });
});

test("a page whose origin is not allowed is told which flag would allow it", async (t) => {
  const page = await openPage(t, origin.replace("127.0.0.1", "localhost"));
  const attempt = (url) => tupled.connect(url, { timeout: "100ms" }).catch(({ code, message }) => `${code} ${message}`);
  assert.match(await page.evaluate(attempt, server.freshUrl()), /^TRYAGAIN .*--allow-origin http:\/\/localhost/);
});
