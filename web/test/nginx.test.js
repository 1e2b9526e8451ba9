// A server behind nginx, as deploy/nginx.conf sets it up: with TLS, compression and a path prefix.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { after, test } from "node:test";
import { scratchFolder, startServer, until } from "../../clients/typescript/test/support/server.js";
import { browser, freePorts } from "./site.js";

const folder = scratchFolder();
const [outer, inner] = await freePorts(2);
const base = `https://127.0.0.1:${outer}/queue`;
const start = () => startServer(["--data", `${folder}/data`, "--public-url", base], inner);
let server = await start();

const certify =
  "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem -out cert.pem";
execFileSync("openssl", certify.split(" "), { cwd: folder, stdio: "pipe" });
const site = readFileSync(new URL("../../deploy/nginx.conf", import.meta.url), "utf8")
  .replace("listen 443", `listen 127.0.0.1:${outer}`)
  .replace("127.0.0.1:8875", `127.0.0.1:${inner}`)
  .replaceAll("/etc/tupled", folder);
const spools = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((use) => `${use}_temp_path ${use};`).join(" ");
const main = `daemon off; master_process off; user ${userInfo().username} root; pid nginx.pid; events {}`;
writeFileSync(`${folder}/nginx.conf`, `${main} http { access_log off; ${spools}\n${site}}`);
const env = { PATH: `${process.env.PATH}:/usr/sbin` };
const nginx = spawn("nginx", ["-p", folder, "-c", "nginx.conf", "-e", "error.log"], { env, stdio: "inherit" });
const exited = once(nginx, "exit");
process.on("exit", () => nginx.kill("SIGKILL"));
after(async () => {
  nginx.kill("SIGKILL");
  await Promise.all([exited, server.stop()]);
});

const context = await browser.newContext({ ignoreHTTPSErrors: true });
context.setDefaultTimeout(60_000);
const http = context.request;
await until(() => http.get(`${base}/readyz`).catch(() => false));

test("an entry's Location leads back through the proxy, and its weakened ETag still guards it", async () => {
  const created = await http.post(`${base}/v1/spaces/rest/entries`, { data: { type: "job", data: { n: 1 } } });
  const { location } = created.headers();
  assert.equal(location, `${base}/v1/spaces/rest/entries/${(await created.json()).id}`);
  const { etag } = (await http.get(location)).headers();
  assert.equal(etag, 'W/"1"');
  assert.equal((await http.get(location, { headers: { "if-none-match": etag } })).status(), 304);
  const patch = async () => (await http.patch(location, { data: { n: 2 }, headers: { "if-match": etag } })).status();
  assert.deepEqual([await patch(), await patch()], [200, 412]);
});

test("graphs are named by their public URLs", async () => {
  const space = `${base}/v1/spaces/rdf`;
  const turtle = { data: "<#room> <urn:is> 1 .", headers: { "content-type": "text/turtle" } };
  const named = `${space}/graphs/floor%3A1/plan`;
  assert.equal((await http.put(named, turtle)).status(), 201);
  const { location } = (await http.post(`${space}/graphs`, turtle)).headers();
  assert.ok(location.startsWith(`${space}/graphs/`), location);
  assert.equal((await http.get(location)).status(), 200);
  const found = await http.get(`${space}/sparql`, { params: { query: "SELECT * { GRAPH ?g { ?s ?p ?o } }" } });
  const rows = (await found.json()).results.bindings.map(({ g, s }) => [g.value, s.value]);
  assert.deepEqual(rows.sort(), [named, location].map((iri) => [iri, `${iri}#room`]).sort());
});

test("the OpenAPI document names the public URL", async () => {
  assert.deepEqual((await (await http.get(`${base}/openapi.json`)).json()).servers, [{ url: base }]);
});

test("the dashboard works under the prefix, and suggests a command that does", async () => {
  const page = await context.newPage();
  const strays = [];
  page.on("request", (request) => request.url().startsWith(base) || strays.push(request.url()));
  await page.goto(`${base}#/fresh/overview`);
  await page.getByText(`curl ${base}/v1/spaces/fresh/write`).waitFor();
  await http.post(`${base}/v1/spaces/fresh/write`, { data: { type: "job.resize", data: {} } });
  await page.getByRole("link", { name: "job.resize" }).first().waitFor();
  assert.deepEqual(strays, []);
  await page.close();
});

test("an EventSource resumes, with no gap, after the server has been down", async () => {
  const page = await context.newPage();
  const write = (n) => http.post(`${base}/v1/spaces/live/write`, { data: { type: "job", data: { n } } });
  await page.goto(`${base}/healthz`);
  await page.evaluate(() => {
    window.seen = [];
    const source = new EventSource("v1/spaces/live/events");
    source.onmessage = (message) => window.seen.push(JSON.parse(message.data).entry.data.n);
    return new Promise((resolve) => source.addEventListener("open", () => resolve()));
  });
  await write(1);
  await page.waitForFunction(() => window.seen.length === 1);
  const askedMeanwhile = page.waitForResponse(/events$/);
  await server.stop("SIGTERM");
  await askedMeanwhile;
  server = await start();
  await write(2);
  await page.waitForFunction(() => window.seen.length >= 2);
  assert.deepEqual(await page.evaluate(() => window.seen), [1, 2]);
});

test("through the proxy, the tail says that the server is away, and misses nothing that is written after", async () => {
  const page = await context.newPage();
  await page.goto(`${base}/#/tail/live`);
  await page.getByText(/^Live$/).waitFor();
  await server.stop("SIGTERM");
  await page.getByText("The server is not answering").waitFor();
  await page.getByText("Not live").waitFor();
  assert.equal(await page.locator(".problem").count(), 0);
  server = await start();
  await page.getByRole("button", { name: "Write entry" }).click();
  await page.getByRole("dialog").getByLabel("Type").fill("afterwards");
  await page.keyboard.press("Control+Enter");
  await page.locator(".tail").getByText("afterwards").waitFor();
  await page.getByText(/^Live$/).waitFor();
  await page.close();
});
