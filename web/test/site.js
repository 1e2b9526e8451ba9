// A server, a browser, and a page on a space of its own for each test.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { launch } from "../../clients/typescript/test/support/chromium.js";
import { scratchFolder, startServer, tupled, until } from "../../clients/typescript/test/support/server.js";

const server = await startServer();
export const browser = await launch(chromium);
after(async () => {
  await browser.close();
  await server.stop();
});

/** For servers that must know each other's ports before any of them starts. */
export async function freePorts(count) {
  const probes = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(probes.map((probe) => once(probe, "listening")));
  const ports = probes.map((probe) => probe.address().port);
  await Promise.all(probes.map((probe) => once(probe.close(), "close")));
  return ports;
}

/** The steps of an atomic that writes so many entries. */
export const writes = (count, entry) => ({
  steps: Array.from({ length: count }, (_, n) => ({ op: "write", ...entry(n) })),
});

/** A file for `--auth`, and its tokens by name. Each is given as the flags of `token add`. */
export function tokenFile(flagsByName) {
  const file = join(scratchFolder(), "tokens");
  const add = ([name, flags]) => [name, tupled("token", "add", name, "--file", file, ...flags.split(" "))];
  return { file, ...Object.fromEntries(Object.entries(flagsByName).map(add)) };
}

/**
 * The test fails if the page throws, breaks its content security policy, or asks anything of another origin.
 * `token` is for the test's own calls, and the page starts signed in with `signedIn`.
 */
export async function visit(t, { on = server, token, signedIn, ...device } = {}) {
  const { origin, pathname } = new URL(on.freshUrl("http"));
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...device });
  if (signedIn) await page.addInitScript((given) => sessionStorage.setItem("tupled.token", given), signedIn);
  page.setDefaultTimeout(60_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => /Content Security Policy/i.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(`${origin}/`) || faults.push(request.url()));
  const ended = new AbortController();
  t.after(async () => {
    ended.abort();
    await page.close();
    assert.deepEqual(faults, []);
  });

  /** Runs an operation, and gives its reply as text. */
  const exactly = async (op, body = {}) => {
    const response = await fetch(`${origin}/v1/spaces${pathname}/${op}`, {
      method: "POST",
      headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
      body: JSON.stringify(body),
      signal: ended.signal,
    });
    return response.text();
  };
  const api = async (op, body) => JSON.parse((await exactly(op, body)) || "null");
  const dialog = page.getByRole("dialog");
  return {
    page,
    api,
    exactly,
    dialog,
    origin,
    space: pathname.slice(1),
    rows: page.locator("main tbody tr:visible"),
    open: (view) => page.goto(`${origin}/#${pathname}/${view}`),
    press: (name, within = page) => within.getByRole("button", { name, exact: true }).click(),
    sees: (text, within = page) => within.getByText(text).first().waitFor(),
    /** Presses a dialog's button, and waits for the dialog to accept it. */
    async confirm(name) {
      const open = await dialog.elementHandle();
      await dialog.getByRole("button", { name, exact: true }).click();
      await open.waitForElementState("hidden");
    },
    /** Starts a wait that lasts as long as the test. */
    async wait(op, body) {
      const before = (await api("waiters")).waiters.length;
      exactly(op, { ...body, wait: "10m" }).catch(() => {});
      await until(async () => (await api("waiters")).waiters.length > before);
    },
  };
}
