// A form names the field and the mend, and keeps what was typed.

import assert from "node:assert/strict";
import { test } from "node:test";
import { visit } from "./site.js";

test("a pattern's quotes mean text, and what is doubtful is refused at its field", async (t) => {
  const { page, api, open, press, sees, rows } = await visit(t);
  await api("write", { type: "job", data: { name: "a b", w: 1 } });
  await open("entries?type=none");
  await page.getByLabel("Type", { exact: true }).fill("");
  await page.getByLabel("Pattern").fill("name='a b' w>=.5");
  await press("Search");
  await sees('"a b"', rows);
  await page.getByLabel("Pattern").fill('name="a');
  await press("Search");
  await sees("Pattern: Close the quotes after name");
  assert.equal(await page.getByLabel("Pattern").inputValue(), 'name="a');
  await page.getByLabel("Pattern").fill("");
  await page.getByLabel("Type", { exact: true }).fill("job.*");
  await press("Search");
  await sees('Type: "job.*" is not a type');
});

test("the write form blames the right field, in its own words", async (t) => {
  const { api, open, press, confirm, sees, dialog } = await visit(t);
  await api("write", { type: "sys.type", key: "job", data: { pattern: { w: { $gt: 0 } } } });
  await open("overview");
  await press("Write entry");
  await dialog.getByText("Options").click();
  const control = (label) => dialog.getByLabel(label, { exact: true });
  await control("Data").fill('{"w":1}');
  for (const [label, bad, mend, good] of [
    ["Type", "a job", '"a job" is not a type', "job"],
    ["Data", '{"w":0}', "The declared type job refuses this: data.w is 0", '{"w":1}'],
    ["Delay", "5", "The duration 5 has no unit", "5m"],
    ["Time to live", "1m", "1m ends before the delay of 5m does", "1h"],
    ["Priority", "high", "Write a whole number", "3"],
    ["Only to", "room=1", '"room" is not part of an identity', "device=front"],
  ]) {
    await control(label).fill(bad);
    await press("Write", dialog);
    await sees(`${label}: ${mend}`, dialog.getByRole("alert"));
    assert.equal(await dialog.locator("[aria-invalid]:focus").inputValue(), bad);
    await control(label).fill(good);
  }
  await confirm("Write");
});

test("an edit that meets someone else's change keeps what was typed, and can then be saved over it", async (t) => {
  const { api, open, press, confirm, sees, dialog } = await visit(t);
  const { id } = await api("write", { type: "job", data: { mine: 1, theirs: 1 } });
  await open(`entry?id=${id}`);
  await press("Edit");
  await dialog.getByLabel("Data").fill('{"mine":2,"theirs":1}');
  await api("update", { id, patch: { theirs: 2 } });
  await press("Save", dialog);
  await sees(/changed by someone else.*"theirs":2/, dialog.getByRole("alert"));
  await confirm("Save");
  assert.deepEqual((await api("show", { id })).data, { mine: 2, theirs: 2 });
});

test("settings refuse 0 for the time to live and the most entries, and outlive someone else's change", async (t) => {
  const { api, open, press, confirm, sees, dialog } = await visit(t);
  const set = (data) => api("write", { type: "sys.space", key: "settings", data });
  await set({ mediation: true });
  await open("settings");
  await press("Edit");
  for (const [label, mend, good] of [
    ["Most entries", "Write a whole number of 1 or more", "10"],
    ["Time to live", "That would remove each entry", "1h"],
  ]) {
    await dialog.getByLabel(label).fill("0");
    await press("Save", dialog);
    await sees(`${label}: ${mend}`, dialog);
    await dialog.getByLabel(label).fill(good);
  }
  await dialog.getByLabel("Mediation").selectOption("false");
  await set({ max_attempts: 3 });
  await press("Save", dialog);
  await sees("changed by someone else", dialog);
  await confirm("Save");
  assert.deepEqual((await api("read", { type: "sys.space" })).data, { default_ttl: "1h", max_entries: 10 });
});

test("a query can leave out derived triples in a space that mediates", async (t) => {
  const { page, api, open, press, sees } = await visit(t);
  await api("write", { type: "sys.space", key: "settings", data: { mediation: true } });
  const data = "<urn:Cat> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <urn:Pet> . <urn:tom> a <urn:Cat> .";
  await api("write", { type: "graph", data, format: "turtle" });
  await open(`sparql?${new URLSearchParams({ query: "ASK { ?s a <urn:Pet> }" })}`);
  await press("Run");
  await sees("true", page.locator(".verdict"));
  await page.getByLabel("Derived triples").selectOption("Leave them out");
  await press("Run");
  await sees("false", page.locator(".verdict"));
});

test("a rule that would loop is not saved, and one that narrows its way out is", async (t) => {
  const { api, open, press, confirm, sees, dialog } = await visit(t);
  const back = { type: "pong", write: [{ type: "ping", data: { n: "$.n", room: "$.room" } }] };
  await api("write", { type: "sys.rule", key: "back", data: back });
  await open("rules");
  await press("New rule");
  await dialog.getByLabel("Name").fill("there");
  await dialog.getByLabel("On type").fill("ping");
  await dialog.getByLabel("Pattern").fill("n>0");
  await dialog.getByLabel("Data").fill('{"n":"$.n","room":"$.room"}');
  for (const [type, refusal] of [
    ["ping.echo", "The rule would fire itself"],
    ["pong", 'The rules "there", "back" would fire each other'],
    ["po ng", 'Write type: "po ng" is not a type'],
  ]) {
    await dialog.getByLabel("Write type").fill(type);
    await press("Save", dialog);
    await sees(refusal, dialog);
    assert.equal((await api("count", { type: "*,sys" })).count, 1);
  }
  await dialog.getByLabel("Write type").fill("pong");
  await dialog.getByLabel("Data").fill('{"n":0,"room":"$.room"}');
  await confirm("Save");
  assert.equal((await api("count", { type: "*" })).count, 0);
  assert.ok((await api("write", { type: "ping", data: { n: 1, room: "hall" } })).id);
});

test("an action's writes and a schedule's period are refused at their fields, as what they are", async (t) => {
  const { open, sees, press, dialog } = await visit(t);
  await open("actions");
  await press("New action");
  await dialog.getByLabel("Name").fill("bell");
  for (const [typed, mend] of [
    ['{"type":"ring"}', /^Writes: .*needs data/],
    ["[]", /^Writes: .*must be a list/],
  ]) {
    await dialog.getByLabel("Writes").fill(typed);
    await press("Save");
    await sees(mend, dialog);
  }
  await press("Back");
  await open("schedules");
  await press("New schedule");
  await dialog.getByLabel("Name").fill("often");
  await dialog.getByLabel("Write type").fill("job");
  await dialog.getByLabel("When", { exact: true }).fill("every 5 minutes");
  await press("Save");
  await sees(/^When: .*duration/, dialog);
});
