import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { after, describe, test } from "node:test";
import { connect, InDoubtError, LostError, TryAgainError } from "tupled";
import { seeded, startProxy } from "./support/proxy.js";
import { scratchFolder, startServer, until } from "./support/server.js";

const server = await startServer();
after(() => server.stop());

/** A client behind a proxy, and another with a sound connection to the same space. */
async function behindProxy(t, scheme, target = server) {
  const proxy = await startProxy(target.port);
  const url = target.freshUrl(scheme, proxy.port);
  const space = await connect(url, { timeout: "60s" });
  const direct = await connect(`tupled://127.0.0.1:${target.port}/${space.name}`, { timeout: "60s" });
  t.after(async () => {
    await Promise.all([space.close(), direct.close()]);
    proxy.stop();
  });
  return { proxy, space, direct };
}

async function restartable(t) {
  const flags = ["--data", scratchFolder()];
  let current = await startServer(flags);
  const restart = async (signal) => {
    await current.stop(signal);
    current = await startServer(flags, current.port);
  };
  return { ...current, restart, stopAtEnd: () => t.after(() => current.stop()) };
}

const waiterCount = async (space) => (await space.waiters()).waiters.length;

for (const scheme of ["tupled", "http"]) {
  test(`${scheme}: each entry is written and taken exactly once, through cuts, cancellations and a crash`, async (t) => {
    const TOTAL = 300;
    const durable = await restartable(t);
    const { proxy, space, direct } = await behindProxy(t, scheme, durable);
    durable.stopAtEnd();
    const random = seeded(7);
    proxy.judge = () => {
      const roll = random();
      return roll < 0.03 ? "cut" : roll < 0.05 ? "halve" : roll < 0.3 ? random() * 8 : 0;
    };
    const taken = [];
    const finished = new AbortController();
    let cancellations = 0;
    const write = async (_, first) => {
      for (let n = first; n < TOTAL; n += 4) await space.write("job", { n });
    };
    const take = async () => {
      while (!finished.signal.aborted) {
        const signal = random() < 0.4 ? AbortSignal.timeout(Math.floor(random() * 8)) : finished.signal;
        try {
          taken.push((await space.take("job", {}, { signal })).data.n);
        } catch (error) {
          if (error !== signal.reason) throw error;
          cancellations++;
        }
      }
    };
    const supervise = async () => {
      await until(() => taken.length >= TOTAL / 3);
      await durable.restart("SIGKILL");
      await until(() => taken.length >= TOTAL);
    };
    const takers = Array.from({ length: 4 }, take);
    await Promise.all([...Array.from({ length: 4 }, write), supervise().finally(() => finished.abort()), ...takers]);
    await space.close();
    assert.deepEqual(
      taken.sort((a, b) => a - b),
      [...Array(TOTAL).keys()],
    );
    assert.equal((await direct.count("job")).count, 0);
    assert.ok(proxy.cuts > 10 && cancellations > 10, `${proxy.cuts} cuts and ${cancellations} cancellations`);
  });

  test(`${scheme}: a write, take, ack and commit whose replies are cut off each have one effect`, async (t) => {
    const { proxy, space, direct } = await behindProxy(t, scheme);
    const cutOnce = (request) => {
      const before = proxy.cuts;
      proxy.judge = (_, isReply) => (isReply && proxy.cuts === before ? "cut" : 0);
      return request();
    };
    const { id } = await cutOnce(() => space.write("job", { n: 1 }));
    await space.write("job", { n: 2 });
    await space.write("job", { n: 3 });
    assert.equal((await cutOnce(() => space.take("job", {}, { wait: 0 }))).id, id);
    const job = await space.claim("job");
    await cutOnce(() => job.ack());
    const txn = await space.begin();
    await txn.write("job", { n: 4 });
    await cutOnce(() => txn.commit());
    assert.equal(proxy.cuts, 4);
    assert.deepEqual(
      (await direct.list("job")).entries.map(({ data }) => data.n),
      [3, 4],
    );
  });

  test(`${scheme}: aborting a claim whose reply is on its way puts the entry back`, async (t) => {
    const { proxy, space, direct } = await behindProxy(t, scheme);
    const { id } = await direct.write("job", { name: "precious" });
    const stopper = new AbortController();
    proxy.judge = (chunk, isReply) => {
      if (!isReply || !chunk.includes("precious")) return 0;
      stopper.abort();
      return 20;
    };
    await assert.rejects(space.claim("job", {}, { signal: stopper.signal, lease: "1h" }), { name: "AbortError" });
    await space.close();
    const entry = await direct.show(id);
    assert.deepEqual([entry.state, entry.attempts ?? 0], ["ready", 0]);
  });
}

test("a change that cannot be confirmed within the window is in doubt, and is not sent again", async (t) => {
  const { proxy, space, direct } = await behindProxy(t, "tupled");
  const realNow = performance.now.bind(performance);
  t.mock.method(performance, "now", () => realNow() + (proxy.cuts > 0 ? 101_000 : 0));
  proxy.judge = (_, isReply) => (isReply ? "cut" : 0);
  await assert.rejects(space.write("job", {}), InDoubtError);
  assert.deepEqual([proxy.cuts, (await direct.count("job")).count], [1, 1]);
});

test("a change that is turned away with nothing applied gives up at the time-out", { timeout: 60_000 }, async (t) => {
  const reply = (command) => (command.includes("write") ? "-TRYAGAIN no leader\r\n" : "$-1\r\n");
  const leaderless = createServer((socket) => socket.on("data", (command) => socket.write(reply(command))));
  await once(leaderless.listen(0, "127.0.0.1"), "listening");
  const space = await connect(`tupled://127.0.0.1:${leaderless.address().port}`, { timeout: "100ms" });
  t.after(() => space.close().then(() => leaderless.close()));
  await assert.rejects(space.write("job", {}), TryAgainError);
});

test("a holder that is cut off is told to stop", async (t) => {
  const { proxy, space, direct } = await behindProxy(t, "tupled");
  await direct.write("microscope", {}, { max_attempts: 0 });
  const work = async ({ signal }) => {
    proxy.judge = () => "cut";
    await until(() => signal.aborted);
    proxy.judge = () => 0;
  };
  await assert.rejects(space.hold("microscope", work, { lease: "1s" }), { name: "LostError", message: /no renewal/ });
});

test("after an outage longer than the lease, only work that was not told to stop is acked", async (t) => {
  const flags = ["--data", scratchFolder()];
  let current = await startServer(flags);
  const space = await connect(current.freshUrl(), { timeout: "60s" });
  t.after(() => space.close().then(() => current.stop()));
  await Promise.all([space.write("job", {}), space.write("job", {})]);
  const [heedless, heedful] = await space.claim("job", {}, { limit: 2, lease: "3s" });
  const stopped = assert.rejects(
    heedful.run(({ signal }) => once(signal, "abort")),
    LostError,
  );
  await heedless.run(async () => {
    await current.stop();
    await until(() => heedful.lost);
    current = await startServer(flags, current.port);
  });
  await stopped;
  assert.deepEqual(
    (await space.list("job")).entries.map(({ id }) => id),
    [heedful.id],
  );
});

test("a call that is served just as its time runs out gives the result", async (t) => {
  const { proxy, space, direct } = await behindProxy(t, "tupled");
  proxy.judge = (chunk) => (chunk.includes("delete") ? "cut" : 0);
  const calling = space.call("ask", {}, { result: "answer", wait: "20ms" });
  await until(() => proxy.cuts > 0);
  await (await direct.claim("ask")).reply("answer", 42);
  proxy.judge = () => 0;
  assert.equal((await calling).data.output, 42);
});

test("a call that is cut off after its write is in doubt", async (t) => {
  const { proxy, direct } = await behindProxy(t, "tupled");
  const space = await connect(`tupled://127.0.0.1:${proxy.port}/${direct.name}`, { timeout: "100ms" });
  // Only a new connection, as a wait needs, starts with PING.
  proxy.judge = (chunk) => (chunk.includes("PING") ? "cut" : 0);
  await assert.rejects(space.call("ask", {}, { result: "answer" }), InDoubtError);
  await until(async () => (await direct.count("ask")).count === 0);
  await space.close();
});

test("waits, followers, claims and presence carry on through a restart, and a transaction is lost", async (t) => {
  const durable = await restartable(t);
  const space = await connect(durable.freshUrl(), { timeout: "60s" });
  t.after(() => space.close());
  durable.stopAtEnd();
  await space.write("job", {});
  const job = await space.claim("job", {}, { lease: "10s" });
  const txn = await space.begin();
  await space.presence("device", "lamp", {}, { ttl: "600ms" });
  const follower = space.follow("tick");
  await follower.started;
  const changes = follower[Symbol.asyncIterator]();
  await space.write("tick", { n: 1 });
  assert.equal((await changes.next()).value.entry.data.n, 1);
  const [next, taking] = [changes.next(), space.take("later")];
  await until(async () => (await waiterCount(space)) === 2);

  await durable.restart("SIGTERM");

  await space.write("tick", { n: 2 });
  await space.write("later", { n: 3 });
  assert.deepEqual([(await next).value.entry.data.n, (await taking).data.n], [2, 3]);
  const { version } = await space.read("device");
  await until(async () => (await space.read("device")).version !== version);
  await job.ack();
  await assert.rejects(txn.commit(), LostError);
});

describe("long waits", { concurrency: true }, () => {
  for (const scheme of ["tupled", "http"]) {
    test(`${scheme}: a wait keeps its place in line from one leg to the next`, async (t) => {
      const { proxy, space, direct } = await behindProxy(t, scheme);
      let gaveWay = false;
      proxy.judge = (chunk, isReply) => {
        gaveWay ||= isReply && chunk.includes("TRYAGAIN");
      };
      const first = space.take("job");
      await until(async () => (await waiterCount(direct)) === 1);
      // This one never repeats itself, so it would be first in line if the other lost its place.
      const body = JSON.stringify({ type: "job", wait: "5m" });
      const headers = { "content-type": "application/json" };
      const second = fetch(`http://127.0.0.1:${server.port}/v1/spaces/${space.name}/take`, {
        method: "POST",
        headers,
        body,
      });
      await until(async () => gaveWay && (await waiterCount(direct)) === 2);
      await direct.write("job", { n: 1 });
      await direct.write("job", { n: 2 });
      assert.deepEqual([(await first).data.n, (await (await second).json()).data.n], [1, 2]);
    });
  }

  test("a wait whose connection dies silently is made again, and loses nothing", async (t) => {
    const { proxy, space, direct } = await behindProxy(t, "tupled");
    let waitLink;
    proxy.judge = (chunk, _, link) => {
      if (chunk.includes("take")) waitLink ??= link;
    };
    const taking = space.take("job");
    await until(async () => (await waiterCount(direct)) === 1);
    waitLink.silent = true;
    await direct.write("job", { n: 1 });
    assert.equal((await taking).data.n, 1);
  });
});
