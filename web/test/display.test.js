import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { scratchFolder, tupled, until } from "../../clients/typescript/test/support/server.js";
import { MARKUP, openPage, otherSite, PICTURE, startRoom } from "./room.js";
import { tokenFile } from "./site.js";

const shows = (page, text) => page.locator("main").getByText(text, { exact: true }).waitFor();

function saved(name, content) {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return `@${path}`;
}

test("a display announces itself, and shows text as text and images as images", async (t) => {
  const { run, origin } = await startRoom(t);
  const page = await openPage(t, `${origin}/display`);
  await page.getByLabel("Name this display").fill("front");
  await page.keyboard.press("Enter");
  await shows(page, "Nothing to show yet");
  const screen = (pattern) => JSON.parse(run("read", "display.screen", pattern, "--key", "front", "--wait", "1m"));
  assert.deepEqual(screen("{}").data, { device: "front", width: 800, height: 450 });
  assert.ok(screen("{}").expires_at);

  const { id } = JSON.parse(run("display", "front", MARKUP));
  await shows(page, MARKUP);
  screen(`showing=${id}`);

  run("display", "front", saved("agenda.txt", `${"One more item\r\n".repeat(20)}Lunch\r\n`));
  await until(async () => (await page.locator("main").innerText()).endsWith("item\nLunch"));
  assert.ok((await page.locator("article").boundingBox()).height <= 450, "long text is made to fit");

  const width = () => page.evaluate(() => document.querySelector("img")?.naturalWidth);
  run("display", "front", saved("plan.png", PICTURE));
  await until(async () => (await width()) === 2);
  const script = "<script>top.document.title='ran'</script>";
  run(
    "display",
    "front",
    saved("plan.svg", `<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7">${script}</svg>`),
  );
  await until(async () => (await width()) === 7);
  assert.equal(await page.title(), "front · tupled");

  for (const [words, problem] of [
    [["url=javascript:alert(1)"], "Its url is not an http or https address."],
    [["{}", "--body", saved("page.html", "<h1>Hello</h1>")], "Its body is not an image that this browser knows."],
    [["file=plan.pdf"], "It has no url, no text and no body."],
  ]) {
    run("write", "display.show", ...words);
    await shows(page, problem);
    screen(JSON.stringify({ problem }));
  }
});

test("a page is framed so that it cannot reach or replace the display, and is loaded once", async (t) => {
  const { run, origin } = await startRoom(t);
  const attempt = (code) => `try { ${code}; document.write("did ") } catch { document.write("barred ") }`;
  const attempts = ["parent.document.title", "top.location = '/gone'", "open('/popup').focus()"].map(attempt);
  const site = await otherSite(t, `<body><script>${attempts.join(";")}</script>`);
  const page = await openPage(t, `${origin}/display?device=front`);
  run("display", "front", site.url);
  await page.frameLocator("iframe").getByText("barred barred barred").waitFor();
  const heard = page.waitForResponse(/\/follow$/);
  run("display", "side", "Not for the front");
  await heard;
  run("display", "front", `${origin}/healthz`);
  await page.locator('iframe[sandbox="allow-scripts allow-forms"]').waitFor();
  assert.equal(site.visits, 1);
});

test("each display shows the last entry routed to it, and goes back when that ends", async (t) => {
  const { run, origin } = await startRoom(t);
  const front = await openPage(t, `${origin}/display?device=front&group=east&group=hall&space=lab`);
  const side = await openPage(t, `${origin}/display?device=2&space=lab`);
  const lab = (...words) => JSON.parse(run(...words, "--space", "lab"));
  const both = (...texts) => Promise.all([front, side].map((page, at) => shows(page, texts[at] ?? texts[0])));
  lab("display", "front", "Agenda");
  lab("write", "display.show", "text=Map", "--to", "device=2");
  await both("Agenda", "Map");
  const lunch = lab("write", "display.show", "text=Lunch");
  await both("Lunch");
  lab("display", "front", "Budget");
  await both("Budget", "Lunch");
  await front.reload();
  await shows(front, "Budget");

  const alarm = lab("write", "display.show", "text=Fire", "--to", "group=hall", "--priority", "9");
  lab("display", "front", "Minutes");
  lab("delete", lunch.id);
  await both("Fire", "Map");
  await front.reload();
  await shows(front, "Fire");
  lab("update", alarm.id, "{}", "--ttl", "1ms");
  await shows(front, "Minutes");
  lab("display", "front", "--clear");
  await shows(front, "Nothing to show yet");
});

test("a display with a token carries on through restarts, and goes dark when the token is removed", async (t) => {
  const tokens = tokenFile({ ops: "--allow admin", screen: "--allow read,write --type display" });
  const [admin, token] = [saved("admin", tokens.ops).slice(1), tokens.screen];
  const room = await startRoom(t, ["--data", scratchFolder(), "--auth", tokens.file]);
  const run = (...words) => room.run(...words, "--token-file", admin);
  run("display", "front", "Before");
  const page = await openPage(t, `${room.origin}/display?device=front`);
  for (const typed of ["tupled_wrong", token]) {
    await page.getByLabel("Token for the display front").fill(typed);
    await page.keyboard.press("Enter");
    await page.getByText(typed === token ? "Before" : "The token is not known here").waitFor();
  }
  const kiosk = await openPage(t, `${room.origin}/display?device=front#token=${token}`);
  await shows(kiosk, "Before");
  assert.equal(kiosk.url(), `${room.origin}/display?device=front`);
  await kiosk.reload();
  await shows(kiosk, "Before");

  await room.restart(async () => {
    await page.getByText("Reconnecting…").waitFor();
    await shows(page, "Before");
  });
  run("display", "front", "After");
  await shows(page, "After");
  await page.getByText("Reconnecting…").waitFor({ state: "hidden" });

  tupled("token", "remove", "screen", "--file", tokens.file);
  await page.getByLabel("Token for the display front").waitFor();

  // This server has another history, and no tokens.
  await room.restart(undefined, ["--memory"]);
  room.run("display", "front", "Afresh");
  await shows(page, "Afresh");
  room.run("read", "display.screen", "--wait", "1m");
});

test("a member that is null, as an empty cell of a table gives, counts as missing", async (t) => {
  const { run, origin } = await startRoom(t);
  run("write", "display.show", '{"url":null,"text":"Lunch"}');
  const page = await openPage(t, `${origin}/display?device=front`);
  await shows(page, "Lunch");
  run("write", "display.show", '{"url":null,"text":null}');
  await shows(page, "It has no url, no text and no body.");
});
