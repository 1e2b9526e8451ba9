// The dashboard in the system's Firefox, over WebDriver BiDi, since Playwright drives only a build of its own.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";
import puppeteer from "puppeteer-core";
import { startServer, until } from "../../clients/typescript/test/support/server.js";

const onPath = process.env.PATH.split(delimiter).flatMap((folder) =>
  ["firefox-esr", "firefox"].map((name) => join(folder, name)),
);
const executablePath = process.env.FIREFOX ?? onPath.find(existsSync);
if (!executablePath) throw new Error("put firefox on the PATH, or name it in FIREFOX");
const [server, browser] = await Promise.all([
  startServer(["--demo"]),
  puppeteer.launch({ browser: "firefox", executablePath, timeout: 120_000 }),
]);
after(() => Promise.all([browser.close(), server.stop()]));

const origin = `http://127.0.0.1:${server.port}`;
const page = await browser.newPage();
page.setDefaultTimeout(60_000);
const faults = [];
page.on("pageerror", (error) => faults.push(error.message));

const textOf = (selector) => page.$$eval(selector, (all) => all.map((one) => one.textContent).join("\n"));
const sees = (text, within = "main") => until(async () => (await textOf(within)).includes(text));
const press = (name, within = "") => page.locator(`${within} button::-p-text(${name})`.trim()).click();

async function open(hash) {
  await page.goto(`${origin}/${hash}`);
  await page.waitForSelector(`nav a[aria-current][href="${hash}"]`);
}

test("Firefox draws every view of the demo, at a desk's width and at a phone's", async () => {
  await page.goto(origin);
  await page.waitForSelector("nav a");
  for (const hash of await page.$$eval("nav a", (links) => links.map((link) => link.hash))) {
    await page.setViewport({ width: 1280, height: 800 });
    await open(hash);
    await page.waitForSelector(".loading", { hidden: true });
    assert.equal(await textOf(".problem"), "", hash);
    await page.setViewport({ width: 375, height: 700 });
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), hash);
  }
  assert.deepEqual(faults, []);
});

test("in Firefox an entry is refused, written, tailed and purged, and a hung server is noticed", async () => {
  const data = '{"z":18446744073709551615,"1":1.0}';
  await page.setViewport({ width: 1280, height: 800 });
  await open("#/fresh/live");
  await sees("Live", ".pulse");
  await press("Write entry");
  await page.locator('dialog [name="type"]').fill("a job");
  await page.locator('dialog [name="data"]').fill(data);
  await press("Write", "dialog");
  await sees('Type: "a job" is not a type', "dialog");
  await page.locator('dialog [name="type"]').fill("job");
  await press("Write", "dialog");
  await sees(data, ".tail");

  server.signal("SIGSTOP");
  await sees("Not live", ".pulse");
  await sees("The server is not answering", ".offline");
  server.signal("SIGCONT");
  await sees("Live", ".pulse");

  await open("#/fresh/entries");
  await sees(data);
  await press("Purge…");
  await sees("Purge 1 entry?", "dialog");
  await press("Purge", "dialog");
  await sees("This space is empty");
  assert.deepEqual(faults, []);
});
