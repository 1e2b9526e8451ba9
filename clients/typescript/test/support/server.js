// Throwaway servers, for the tests of the client and of the dashboard.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const BINARY = process.env.TUPLED_BIN ?? "tupled";

// A developer's own settings must not lead a test to a real server.
for (const name of Object.keys(process.env)) {
  if (name.startsWith("TUPLED_") && name !== "TUPLED_BIN") delete process.env[name];
}

export function tupled(...words) {
  return execFileSync(BINARY, words, { encoding: "utf8", stdio: "pipe" }).trim();
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "tupled-test-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

let spaceCount = 0;

export async function startServer(flags = ["--memory"], port = 0) {
  const child = spawn(BINARY, ["serve", "--listen", `127.0.0.1:${port}`, ...flags], {
    stdio: ["ignore", "ignore", "pipe"],
  });
  const kill = () => child.kill("SIGKILL");
  process.on("exit", kill);
  const exited = once(child, "exit").finally(() => process.off("exit", kill));
  let log = "";
  const listening = new Promise((resolve) => {
    child.stderr.on("data", (chunk) => {
      log += chunk;
      const found = /tupleds?:\/\/127\.0\.0\.1:(\d+)\D/.exec(log);
      if (found) resolve(Number(found[1]));
    });
  });
  const bound = await Promise.race([listening, exited.then(() => Promise.reject(new Error(`no server: ${log}`)))]);
  return {
    port: bound,
    /** The URL of a space that nothing has used. */
    freshUrl: (scheme = "tupled", via = bound) => `${scheme}://127.0.0.1:${via}/space-${++spaceCount}`,
    /** `SIGSTOP` hangs it, and `SIGCONT` lets it go on. */
    signal: (name) => child.kill(name),
    async stop(signal = "SIGKILL") {
      child.kill(signal);
      await exited;
    },
  };
}

/** Closes a client when the test ends. */
export async function forTest(t, connecting) {
  const space = await connecting;
  t.after(() => space.close());
  return space;
}

/** Gives the first truthy result of `check`. */
export async function until(check) {
  const deadline = Date.now() + 60_000;
  for (;;) {
    const result = await check();
    if (result) return result;
    if (Date.now() > deadline) throw new Error(`never came true: ${check}`);
    await sleep(15);
  }
}
