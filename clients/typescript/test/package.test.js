import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { scratchFolder, startServer } from "./support/server.js";

const root = fileURLToPath(new URL("..", import.meta.url));

test("the packed package installs, checks a user's types, runs, and lets the process end unclosed", async (t) => {
  const server = await startServer();
  t.after(() => server.stop());
  const cwd = scratchFolder();
  const env = { ...process.env, TUPLED_URL: server.freshUrl(), TUPLED_AS: '{"app":"consumer"}', NO_COLOR: "1" };
  const run = async (program, ...words) =>
    (await promisify(execFile)(program, words, { cwd, env, timeout: 120_000 })).stdout;
  writeFileSync(join(cwd, "package.json"), '{"type":"module"}');
  const tarball = (await run("npm", "pack", "--silent", root)).trim().split("\n").at(-1);
  await run("npm", "install", "--offline", `./${tarball}`);
  copyFileSync(join(root, "test/support/consumer.ts"), join(cwd, "main.ts"));
  await run(join(root, "node_modules/.bin/tsc"), "--strict", "--target", "es2022", "--module", "nodenext", "main.ts");
  assert.equal(await run(process.execPath, "main.js"), "true\n9223372036854775808n 1 consumer\n");
  const browserEntry = await run(
    process.execPath,
    "-C",
    "browser",
    "--input-type=module",
    "-e",
    'console.log(import.meta.resolve("tupled"))',
  );
  assert.match(browserEntry, /dist\/browser\.js/);
});
