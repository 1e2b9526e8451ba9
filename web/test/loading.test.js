import assert from "node:assert/strict";
import { utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { scratchFolder, startServer, tupled } from "../../clients/typescript/test/support/server.js";
import { tokenFile, visit } from "./site.js";

const TABLE = "Stock list\r\ncode;title;weight\r\n007;Größe;1,5\r\n012;Nut;0,25\r\n";
const FILES = {
  "parts.csv": [Buffer.from(`\ufeff${TABLE}`, "utf16le"), "part", 2],
  "parts.csv.gz": [gzipSync(TABLE), "part", 2],
  "pages.json": ['[{"n":9007199254740993},{"n":1.0}]\n[{"n":3}]', "page", 3],
  "shop.trig": ["<urn:a> { <urn:s> <urn:p> 1 } <urn:b> { <urn:s> <urn:p> 2 }", "", 2],
};

async function choose({ page, press }, name, content, type) {
  await page.getByLabel("File", { exact: true }).setInputFiles({ name, mimeType: "", buffer: Buffer.from(content) });
  await page.getByLabel("Type").fill(type);
  await press("Load");
}

test("a file gives the same entries as it does with tupled import", async (t) => {
  const site = await visit(t);
  const folder = scratchFolder();
  await site.open("load");
  const url = `tupled://${new URL(site.page.url()).host}/${site.space}`;
  for (const [name, [content, type, count]] of Object.entries(FILES)) {
    writeFileSync(join(folder, name), content);
    tupled("import", join(folder, name), "--url", `${url}-cli`, ...(type ? ["--type", type] : []));
    await choose(site, name, content, type);
    await site.sees(`Loaded ${count} entries.`);
  }
  const listed = (from) => tupled("list", "*", "--url", from).replace(/"(id|written_at)":"[^"]*"/g, "");
  assert.equal(listed(url).split("\n").length, 9);
  assert.equal(listed(url), listed(`${url}-cli`));
});

test("a bad file is refused by its line, or by the field that would mend it, and nothing is written", async (t) => {
  const site = await visit(t);
  const { page, api, open, sees, press } = site;
  await open("load");
  await choose(site, "jobs.jsonl", '{"n":1}\n{"n":2}\n{"n":}\n', "job");
  await sees(/jobs\.jsonl: line 3/i);
  await choose(site, "prices.csv", 'name,price\nbolt,"1,234"\n', "");
  await sees(/^Type: .*give the type of its entries with “Type”/);
  await page.getByLabel("Type").fill("price");
  await press("Load");
  await sees(/^Decimal mark: /);
  assert.equal((await api("count", { type: "*" })).count, 0);
  await page.getByLabel("Decimal mark").selectOption("comma");
  await press("Load");
  await sees("Loaded 1 entry.");
  assert.equal((await api("read", { type: "price" })).data.price, 1.234);
});

test("a file larger than a request is loaded with its progress shown, under the token's own permissions", async (t) => {
  const { file, token } = tokenFile({ token: "--allow read,write --type job" });
  const on = await startServer(["--memory", "--auth", file, "--max-request", "4MiB"]);
  t.after(() => on.stop());
  const site = await visit(t, { on, token, signedIn: token });
  const { page, api, open, sees } = site;
  await open("load");
  await choose(site, "jobs.jsonl", "{}", "secret");
  await sees("may not use the type");

  const status = page.locator("main [role=status]");
  await status.evaluate((own) => {
    window.seen = [];
    new MutationObserver(() => window.seen.push(own.textContent)).observe(own, { subtree: true, characterData: true });
  });
  await choose(site, "jobs.jsonl", `{"text":"${"x".repeat(1000)}"}\n`.repeat(5000), "job");
  await sees("Loaded 5,000 entries.");
  assert.equal((await api("count", { type: "job" })).count, 5000);
  assert.match((await page.evaluate(() => window.seen)).join("|"), /Packing.*Writing[\d,]+ of 5,000 entries/);
});

test("an import over HTTP takes no option that could name a file of the server's", async (t) => {
  const { page, open, space } = await visit(t);
  await open("load");
  const send = (query) =>
    fetch(new URL(`/v1/spaces/${space}/import?${query}`, page.url()), { method: "POST", body: "{}" });
  for (const option of ["meta", "token_file", "url"]) assert.equal((await send(`type=job&${option}=x`)).status, 400);
  assert.match(await (await send("type=job&name=--help")).text(), /\{"count":1\}\n$/);
  assert.match(await (await send("type=job&format=xls")).text(), /^\{"error":\{"code":"INVALID".*xls/);
});

test("a file that was saved again after it was chosen is asked for again", async (t) => {
  const { page, open, sees, press } = await visit(t);
  const path = join(scratchFolder(), "jobs.jsonl");
  writeFileSync(path, '{"n":}');
  utimesSync(path, 1000, 1000);
  await open("load");
  const file = page.getByLabel("File", { exact: true });
  await file.setInputFiles(path);
  await page.getByLabel("Type").fill("job");
  await press("Load");
  await sees(/line 1/i);
  writeFileSync(path, '{"n":1}');
  await press("Load");
  await sees("jobs.jsonl has changed or moved since it was chosen. Choose it again.");
  await file.setInputFiles(path);
  await press("Load");
  await sees("Loaded 1 entry.");
});
