// Slips that would remove too much, wait for ever, reach the wrong place, or give a token away.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { connect } from "tupled";
import { scratchFolder, startServer, tupled } from "./support/server.js";

const server = await startServer();
after(() => server.stop());

async function open(t, url = server.freshUrl(), options = {}) {
  const space = await connect(url, options);
  t.after(() => space.close());
  return space;
}

const invalid = (promise, message) => assert.rejects(promise, { code: "INVALID", message });

test("an unset selector is refused, and nothing is removed", async (t) => {
  const space = await open(t);
  await space.write("job", {}, { key: "someone else's" });
  for (const op of ["read", "take", "claim", "purge", "retry"]) {
    for (const unset of [undefined, null]) {
      await invalid(space[op]("job", unset), /^pattern /);
      for (const name of ["id", "key", "state", "from", "where", "graph"]) {
        await invalid(space[op]("job", {}, { [name]: unset }), new RegExp(`^${name} (is undefined|cannot be null)`));
      }
    }
  }
  await invalid(space.atomic([{ op: "take", type: "job", key: undefined }]), /^steps\[0\]\.key is undefined/);
  await invalid(space.hold("job", assert.fail, { pattern: undefined }), /^pattern is undefined/);
  await invalid(space.claims("job", undefined).next(), /^pattern is undefined/);
  await invalid(space.write("job", {}, { to: { device: undefined } }), /^to\.device is undefined/);
  assert.equal((await space.count("job", undefined, { key: undefined, state: "ready" })).count, 1);
});

test("options in the pattern's place are refused with the mend", async (t) => {
  const space = await open(t);
  for (const [op, pattern] of [
    ["take", { wait: "2s" }],
    ["claim", { w: 640, lease: "1m" }],
    ["read", { limit: 10 }],
    ["count", { state: "dead" }],
    ["purge", { dry_run: true }],
    ["changes", { current: true }],
  ]) {
    await space.write("job", pattern);
    await invalid(space[op]("job", pattern), /options come third/);
  }
  await invalid(space.take("job", { signal: AbortSignal.abort() }), /options come third/);
  assert.equal((await space.count("job", { state: "dead" }, {})).count, 1);
  assert.equal((await space.count("job", { state: "Ohio" })).count, 0);
});

test("a duration with no unit is refused", async (t) => {
  const space = await open(t);
  await invalid(space.write("job", {}, { ttl: 600 }), /write "600s" or "600ms"/);
  await invalid(space.take("job", {}, { wait: 2 }), /^wait is 2, with no unit/);
  await invalid(space.atomic([{ op: "write", type: "job", data: {}, delay: 5 }]), /^steps\[0\]\.delay is 5/);
  await invalid(space.presence("device", "a", {}, { ttl: 30 }), /no unit/);
  assert.equal((await space.count("*")).count, 0);
});

test("drop needs its space named", async (t) => {
  for (const url of ["tupled://HOST", "tupled://HOST/", "http://HOST/"]) {
    const space = await open(t, url.replace("HOST", `127.0.0.1:${server.port}`));
    await space.write("job", {});
    await invalid(space.drop(), /needs its space named/);
  }
  const main = await open(t, `tupled://127.0.0.1:${server.port}/main`);
  assert.equal((await main.count("job")).count, 3);
  await main.drop();
});

test("a proxy's path prefix is kept", async (t) => {
  const proxy = createServer(({ url, method, headers }, response) => {
    if (!url.startsWith("/apps/queue/")) return response.writeHead(404).end("<h1>Not found</h1>");
    const target = { host: "127.0.0.1", port: server.port, path: url.slice("/apps/queue".length), method, headers };
    response.req.pipe(request(target, (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers))));
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close().closeAllConnections());
  const [behind, direct] = [proxy.address().port, server.port].map((port) => `http://127.0.0.1:${port}`);
  for (const [url, options, name] of [
    [`${behind}/apps/queue/jobs`, {}, "jobs"],
    [`${behind}/apps/queue/jobs/`, {}, "jobs"],
    [`${behind}/apps/queue/`, {}, "main"],
    [`${behind}/apps/queue`, {}, "main"],
    [`${behind}/apps/queue`, { space: "jobs" }, "jobs"],
    [`${behind}/apps/queue/other`, { space: "jobs" }, "jobs"],
    [`${direct}/other`, { space: "jobs" }, "jobs"],
    [`${direct}/jobs/`, {}, "jobs"],
  ]) {
    assert.equal((await (await open(t, url, options)).stats()).space, name, url);
  }
  await invalid(connect(`${behind}/elsewhere/jobs`), /\/elsewhere\/v1.*check the URL/);
});

test("a token may have white space around it, and never reaches an error or goes in clear", async (t) => {
  const file = join(scratchFolder(), "tokens");
  const token = tupled("token", "add", "worker", "--file", file, "--allow", "admin");
  const guarded = await startServer(["--memory", "--auth", file]);
  t.after(() => guarded.stop());
  await open(t, guarded.freshUrl("http"), { token: `${token}\n` });
  const space = await open(t, guarded.freshUrl(), { token: ` ${token}\r\n` });
  const { id } = await space.write("job", {});
  await space.fail(await space.claim("job"), { error: `sent ${token}`, delay: 0 });
  assert.equal((await space.show(id)).error, "sent [token]");
  await (await space.claim("job")).fail(new Error(`${token} `.repeat(1000)));
  assert.match((await space.show(id)).error, /^Error: [[token\] ]+\n +at /);

  process.env.TUPLED_CA = "ca.pem";
  t.after(() => delete process.env.TUPLED_CA);
  await invalid(connect(guarded.freshUrl(), { token }), /token in clear/);
});

test("a certificate that names no host is refused with a command that makes a good one", async (t) => {
  const cwd = scratchFolder();
  const [cert, key] = ["cert.pem", "key.pem"].map((name) => join(cwd, name));
  async function connectAfter(command) {
    execSync(command, { cwd, stdio: "pipe" });
    const secure = await startServer(["--memory", "--tls-cert", cert, "--tls-key", key]);
    t.after(() => secure.stop());
    return open(t, secure.freshUrl("tupleds"), { ca: readFileSync(cert, "utf8") });
  }
  const plain = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem";
  const { message } = await connectAfter(plain).catch((error) => error);
  assert.match(message, /openssl/);
  await connectAfter(message.slice(message.indexOf("openssl")));
});
