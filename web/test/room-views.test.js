import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { startServer, until } from "../../clients/typescript/test/support/server.js";
import { MARKUP, openPage, PICTURE } from "./room.js";
import { visit } from "./site.js";

const message = (topic, value, retained = false) => ({
  type: "mqtt.message",
  data: { topic, path: topic.split("/"), value },
  key: retained ? topic : undefined,
});
const writeAll = (api, writes) => api("atomic", { steps: writes.map((write) => ({ op: "write", ...write })) });

test("MQTT clients are listed while they are connected, and found by id", async (t) => {
  const { page, api, open, sees, rows } = await visit(t);
  await open("mqtt-clients");
  await sees("No device is connected");
  const client = (id) => {
    const data = { id, address: "192.0.2.7:5123", version: 4, keep_alive: 90, persistent: true };
    return { type: "mqtt.client", key: id, data };
  };
  await writeAll(api, [MARKUP, ...Array.from({ length: 250 }, (_, n) => `lamp-${n}`)].map(client));
  await sees("These are 200 of 251");
  assert.match(await rows.filter({ hasText: MARKUP }).innerText(), /192\.0\.2\.7:5123\s+3\.1\.1\s+persistent\s+1m 30s/);
  await page.getByLabel("Client id starts with").fill("lamp-249");
  await page.keyboard.press("Enter");
  await until(async () => (await rows.count()) === 1);
  await api("purge", { type: "mqtt.client", key: "lamp-249" });
  await sees("No client id starts that way");
});

test("topics form a tree that follows messages, and can publish and clear them", async (t) => {
  const { page, api, open, sees, rows, press, dialog, confirm } = await visit(t);
  await writeAll(api, [message("lab/10/temp", 21.5, true), message("lab/2/temp", 19), message(`/${MARKUP}`, MARKUP)]);
  await open("topics");
  await sees("21.5");
  const levels = () => page.locator(".level").allTextContents();
  assert.deepEqual(await levels(), ["empty", ...MARKUP.split("/"), "lab", "2", "temp", "10", "temp"]);

  await api("write", { ...message("lab/2/temp", 19.25), ttl: "1ms" });
  await sees("19.25");
  await press("lab");
  assert.equal((await levels()).at(-1), "lab");
  await press("lab");
  await press("Clear", rows.filter({ hasText: "retained" }));
  await confirm("Clear");
  await page.getByText("21.5").waitFor({ state: "hidden" });
  await sees("19.25");

  await press("Publish", page.locator(".card > header"));
  await dialog.getByLabel("Topic").fill("hall/lamp");
  await dialog.getByLabel("Payload").fill("ON");
  await dialog.getByLabel("Retain").check();
  await confirm("Publish");
  await sees('"ON"', rows.filter({ hasText: "retained" }));
  assert.deepEqual(
    (await api("read", { type: "mqtt.message", key: "hall/lamp" })).data,
    message("hall/lamp", "ON").data,
  );
});

test("a tree of many topics starts closed, says where it stops, and can be narrowed", async (t) => {
  const { page, api, open, sees, rows } = await visit(t);
  await writeAll(
    api,
    Array.from({ length: 5200 }, (_, n) => message(`farm/${n}`, n, true)),
  );
  await open("topics");
  await sees("This page keeps the first 5,000 topics");
  assert.equal(await rows.count(), 1);
  await page.getByLabel("Topic starts with").fill("farm/5199");
  await page.keyboard.press("Enter");
  await sees("5199", rows);
});

test("an action is made, edited with its URL kept, given a new URL, and removed", async (t) => {
  const { page, api, open, sees, press, dialog, confirm } = await visit(t);
  await open("actions");
  const fill = async (type) => {
    await dialog.getByLabel("Name").fill("bell");
    await dialog.getByLabel("Writes").fill(`{"type":"${type}","data":{"door":"$.door"}}`);
  };
  const shownUrl = async () => {
    const url = await page.locator(".address").textContent();
    await press("Close");
    return url;
  };
  const fire = async (url) => (await fetch(`${url}?door=back`, { method: "POST" })).status;
  await press("New action");
  await fill("ring");
  await press("Save");
  const first = await shownUrl();
  assert.equal(await fire(first), 200);

  await press("New action");
  await fill("other");
  await press("Save");
  await sees(/Name: .* has this one already/, dialog);
  await press("Back");

  await press("Edit");
  await fill("chime");
  await dialog.getByLabel("Words on its button").fill(MARKUP);
  await confirm("Save");
  await sees(MARKUP);
  assert.equal(await fire(first), 200);
  assert.deepEqual((await api("take", { type: "chime" })).data, { door: "back" });

  await press("New URL");
  await press("Replace the URL");
  const second = await shownUrl();
  assert.deepEqual([await fire(first), await fire(second)], [404, 200]);
  await open("actions?again");
  await sees(MARKUP);
  await press("Remove");
  await confirm("Remove");
  assert.equal(await fire(second), 404);
});

test("a display is added, sent text and an image, and has them withdrawn", async (t) => {
  const { page, open, sees, rows, press, dialog, confirm } = await visit(t);
  await open("displays");
  await press("Add a display");
  await dialog.getByLabel("Name").fill("front & side");
  const screen = await openPage(t, await dialog.getByRole("link").textContent());
  await press("Close");
  const row = rows.filter({ hasText: "800 × 450" });
  await press("Send", row);
  await dialog.getByLabel("Web address or text").fill(MARKUP);
  await confirm("Send");
  await sees(MARKUP, screen);
  await sees(MARKUP, row);

  await press("Send", row);
  await dialog.getByLabel("Or an image").setInputFiles({ name: "plan.png", mimeType: "image/png", buffer: PICTURE });
  await dialog.getByLabel("Show it for").fill("1h");
  await confirm("Send");
  await screen.locator("img").waitFor();
  await press("Withdraw", page.getByRole("row").filter({ hasText: "plan.png" }));
  await sees("plan.png", dialog);
  await confirm("Withdraw");
  await sees(MARKUP, screen);
});

test("a real device is listed, its bytes are counted, and it gets what the dashboard publishes", async (t) => {
  const server = await startServer(["--memory", "--mqtt", "hall"]);
  t.after(() => server.stop());
  const broker = ["-h", "127.0.0.1", "-p", `${server.port}`];
  execFileSync("mosquitto_pub", [...broker, "-t", "camera", "-r", "-q", "1", "-s"], { input: PICTURE });
  const lamp = promisify(execFile)("mosquitto_sub", [...broker, "-i", "lamp", "-t", "lamp/set", "-C", "1", "-W", "60"]);
  const { page, sees, rows, press, dialog, confirm } = await visit(t, { on: server });
  await page.goto(`http://127.0.0.1:${server.port}/#/hall/mqtt-clients`);
  await sees("3.1.1", rows.filter({ hasText: "lamp" }));
  await page.getByRole("link", { name: "Topics" }).click();
  await sees(`${PICTURE.length} B`, rows.filter({ hasText: "retained" }));
  await press("Publish", page.locator(".card > header"));
  await dialog.getByLabel("Topic").fill("lamp/set");
  await dialog.getByLabel("Payload").fill('{"level": 1.50}');
  await dialog.getByLabel("Retain").check();
  await confirm("Publish");
  assert.equal((await lamp).stdout, '{"level":1.50}\n');
});

test("Clear removes only the retained message that was shown", async (t) => {
  const { api, open, sees, rows, press, dialog, confirm } = await visit(t);
  await writeAll(api, [message("lamp", "ON", true), { ...message("door", "shut"), key: "order-7" }]);
  await open("topics");
  await sees("shut");
  assert.equal(await rows.filter({ hasText: "retained" }).count(), 1);
  await press("Clear");
  await sees('"ON"', dialog);
  await api("write", message("lamp", "OFF", true));
  await press("Clear", dialog);
  await sees(/Nothing was done.*OFF/, dialog);
  assert.equal((await api("count", { type: "mqtt.message" })).count, 2);
  await confirm("Clear");
  assert.equal((await api("count", { type: "mqtt.message" })).count, 1);
});
