import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { connect, InvalidError, LimitError, NoAuthError, NoPermError, TryAgainError } from "tupled";
import { scratchFolder, startServer, tupled } from "./support/server.js";

const server = await startServer();
after(() => server.stop());

const refused = (promise, Kind, message) =>
  assert.rejects(promise, (error) => {
    assert.ok(error instanceof Kind, error);
    assert.match(error.message, message);
    return true;
  });

async function closedPort() {
  const gone = await startServer();
  await gone.stop();
  return gone.port;
}

for (const scheme of ["tupled", "http"]) {
  test(`${scheme}: what is not JSON is refused by its place, and nothing changes`, async (t) => {
    const space = await connect(server.freshUrl(scheme));
    t.after(() => space.close());
    await space.write("job", { n: 1 });
    const loop = {};
    loop.self = loop;
    for (const [data, message] of [
      [{ a: [1, Number.NaN] }, /^data\.a\[1\] is NaN/],
      [{ a: -Infinity }, /^data\.a is -Infinity/],
      [{ a: 2 ** 60 }, /^data\.a is \d+, past 2\^53.*bigint/],
      [Array(2), /^data\[0\] is undefined/],
      [{ a() {} }, /^data\.a is a function/],
      [{ a: new Map() }, /^data\.a is a Map/],
      [{ a: new Date(Number.NaN) }, /^data\.a is an invalid Date/],
      [{ a: Buffer.from("x") }, /^data\.a is a Uint8Array/],
      [loop, /contains itself/],
      [undefined, /needs its data/],
      ['{"n":1}', /object/],
      [{ a: "\ud83d" }, /surrogate|Unicode/],
    ]) {
      await refused(space.write("job", data), InvalidError, message);
    }
    await refused(space.purge("job", { n: undefined }), InvalidError, /^pattern\.n is undefined/);
    await refused(space.purge("job", {}, { key: null }), InvalidError, /^key cannot be null/);
    await refused(space.atomic([{ op: "write", type: "job", data: [Number.NaN] }]), InvalidError, /^steps\[0\]\.data/);
    await refused(space.write("job", {}, { key: "\ud83d" }), InvalidError, /^key has a lone surrogate/);
    await refused(space.write("job", {}, { ttl: -1 }), InvalidError, /^ttl is not a duration/);
    await refused(space.write("job", {}, { maxAttempts: 3 }), InvalidError, /did you mean max_attempts/);
    await refused(space.write("job", { text: "x".repeat(2 << 20) }), LimitError, /^[^[].*--max/);
    assert.equal((await space.count("*")).count, 1);
  });

  test(`${scheme}: a server that is down is named, and another host is used if there is one`, async () => {
    const down = `127.0.0.1:${await closedPort()}`;
    await refused(connect(`${scheme}://${down}`, { timeout: "100ms" }), TryAgainError, /127\.0\.0\.1.*ECONNREFUSED/);
    const space = await connect(`${scheme}://${down},127.0.0.1:${server.port}/hosts`);
    assert.equal((await space.write("job", {})).version, 1);
    await space.close();
  });

  test(`${scheme}: a token is checked on connecting, and its limits on each call`, async (t) => {
    const file = join(scratchFolder(), "tokens");
    const token = tupled("token", "add", "writer", "--file", file, "--allow", "write", "--type", "job");
    const guarded = await startServer(["--memory", "--auth", file]);
    t.after(() => guarded.stop());
    const url = guarded.freshUrl(scheme);
    await refused(connect(url), NoAuthError, /token/);
    await refused(connect(url, { token: "wrong" }), NoAuthError, /token/);
    const space = await connect(url, { token });
    await space.write("job", {});
    await refused(space.take("job"), NoPermError, /take/);
    await space.close();
  });
}

test("a wrong URL is refused, without repeating a secret in it", async () => {
  for (const [url, message] of [
    ["127.0.0.1:1", /must start with tupled:/],
    ["redis://127.0.0.1:1", /must start with tupled:/],
    ["tupled://", /bad host or port/],
    ["tupled://127.0.0.1:99999", /bad host or port/],
    ["tupled://127.0.0.1:1/a b", /not a space name/],
    ["tupled://me:secret@127.0.0.1:1", /^(?!.*secret).*option `token`/],
  ]) {
    await refused(connect(url), InvalidError, message);
  }
});

test("another kind of server is told apart", async (t) => {
  const web = createServer((_, response) => response.end("<h1>hello</h1>"));
  await once(web.listen(0, "127.0.0.1"), "listening");
  t.after(() => web.close());
  const host = `127.0.0.1:${web.address().port}`;
  await refused(connect(`tupled://${host}`), InvalidError, /not from a tupled server/);
  await refused(connect(`http://${host}`), InvalidError, /no tupled reply/);
});

test("TLS works with a trusted certificate, and refuses any other", async (t) => {
  const [cert, key] = ["cert.pem", "key.pem"].map((name) => join(scratchFolder(), name));
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test".split(" ");
  const extensions = ["-addext", "subjectAltName=IP:127.0.0.1"];
  execFileSync("openssl", [...request, ...extensions, "-out", cert, "-keyout", key], { stdio: "pipe" });
  const secure = await startServer(["--memory", "--tls-cert", cert, "--tls-key", key]);
  t.after(() => secure.stop());
  const url = secure.freshUrl("tupleds");
  await refused(connect(url), InvalidError, /certificate.*TUPLED_CA/);
  const space = await connect(url, { ca: readFileSync(cert, "utf8") });
  const taking = space.take("job");
  await space.write("job", { n: 1 });
  assert.equal((await taking).data.n, 1);
  await space.close();
});

test("a misspelt option of connect, and a pattern that no entry could match, are refused", async (t) => {
  await refused(connect(server.freshUrl(), { tokn: "x" }), InvalidError, /no option "tokn"/);
  const space = await connect(server.freshUrl());
  t.after(() => space.close());
  for (const pattern of [null, '{"w":640}']) {
    await refused(space.take("job", pattern, { wait: 0 }), InvalidError, /pattern must be an object/);
  }
});
