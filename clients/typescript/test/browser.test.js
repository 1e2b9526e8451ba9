import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { chromium } from "playwright-core";
import { connect } from "tupled";
import { launch } from "./support/chromium.js";
import { startProxy } from "./support/proxy.js";
import { tupled as cli, scratchFolder, startServer, until } from "./support/server.js";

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
  await until(async () => (await observer.waiters()).waiters.length === 20);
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
  const isWaiting = async (op, type) =>
    (await other.waiters()).waiters.some((one) => one.op === op && one.type === type);
  for (const type of ["plain", "routed", "pair"]) await until(() => isWaiting("read", type));

  const pass = async (type, entries, as) => {
    const taking = other.take(type, {}, { limit: entries.length, min: entries.length, as });
    await until(() => isWaiting("take", type));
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

/** Gives a page whose four HTTP connections for waits are in use, and another client of the space. */
async function crowdedPage(t, url = server.freshUrl(), options = {}) {
  const other = await connect(url, options);
  t.after(() => other.close());
  const page = await openPage(t);
  const crowd = async ([url, options]) => {
    globalThis.space = await tupled.connect(url, options);
    for (let n = 0; n < 4; n++) space.take("never").catch(() => {});
  };
  await page.evaluate(crowd, [url, options]);
  const inLine = (count) => until(async () => (await other.waiters()).waiters.length === count);
  await inLine(4);
  return { page, other, inLine };
}

test("waits beyond the fourth keep their places in line, and a reader sees what is taken at once", async (t) => {
  const { page, other, inLine } = await crowdedPage(t);
  await page.evaluate(() => {
    const steps = [
      { op: "take", type: "job", pattern: { n: 2 } },
      { op: "write", type: "big", data: ["é".repeat(100_000)] },
    ];
    globalThis.waits = Promise.all([
      space.read("job", {}, { reader: "r" }),
      space.take("job", { n: 0 }),
      space.claim("job", { n: 1 }),
      space.atomic(steps).then(([entry]) => entry),
    ]);
  });
  await inLine(8);
  const rival = other.take("job");
  await inLine(9);
  for (let n = 0; n < 4; n++) await other.write("job", { n, long: "☃".repeat(50_000) });
  const got = await page.evaluate(async () => (await waits).map(({ data }) => data.long.length + data.n));
  assert.deepEqual([got, (await rival).data.n], [[50_000, 50_000, 50_001, 50_002], 3]);
  assert.equal((await other.take("big")).data[0], "é".repeat(100_000));
});

test("a wait beyond the fourth has the token, outlasts a cut, and leaves the line when aborted", async (t) => {
  const file = join(scratchFolder(), "tokens");
  const token = cli("token", "add", "page", "--file", file, "--allow", "admin");
  const guarded = await startServer(["--memory", "--auth", file, "--allow-origin", origin]);
  const proxy = await startProxy(guarded.port);
  const { page, other, inLine } = await crowdedPage(t, guarded.freshUrl("tupled", proxy.port), { token });
  t.after(() => Promise.all([proxy.stop(), guarded.stop()]));
  await page.evaluate(() => {
    globalThis.stopper = new AbortController();
    space.take("job", {}, { signal: stopper.signal }).catch(() => {});
  });
  await inLine(5);
  await page.evaluate(() => stopper.abort());
  await inLine(4);

  const taking = page.evaluate(async () => (await space.take("job")).data);
  await inLine(5);
  proxy.judge = (chunk, isReply) => (isReply && chunk.includes("first") && proxy.cuts < 2 ? "cut" : 0);
  await other.atomic(["first", "second"].map((name) => ({ op: "write", type: "job", data: { name } })));
  assert.deepEqual([await taking, proxy.cuts, (await other.count("job")).count], [{ name: "first" }, 2, 1]);
});

test("a wait that cannot have a WebSocket says so", async (t) => {
  const proxy = await startProxy(server.port);
  proxy.judge = (chunk) => (chunk.includes("GET /v1/resp") ? "cut" : 0);
  const { page } = await crowdedPage(t, server.freshUrl("tupled", proxy.port), { timeout: "1s" });
  t.after(() => proxy.stop());
  const failure = await page.evaluate(() => space.take("job").catch(({ code, message }) => `${code} ${message}`));
  assert.match(failure, /^TRYAGAIN .*need a WebSocket to ws:.*\/v1\/resp/);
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
