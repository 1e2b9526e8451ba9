import assert from "node:assert/strict";
import { test } from "node:test";
import { decode, mergePatch, Raw } from "../dashboard/core/json.js";
import { coversType, readPattern } from "../dashboard/core/pattern.js";

const AWKWARD = String.raw`{"z":18446744073709551615,"2":1.0,"1":[-0.0,1E400,[],{}],"s":"a\\\", :}\u00e9","o":{"__proto__":null}}`;

test("data keeps its spelling and order through a reply, an editor and a request", () => {
  const { data } = decode(new Raw(`{"id":"e1","data":${AWKWARD},"version":1}`));
  assert.ok(data.pretty().includes("\n"));
  assert.equal(Raw.of({ data: Raw.read(data.pretty(), "data"), ttl: undefined }).text, `{"data":${AWKWARD}}`);
});

test("a patch holds only what was edited, and refuses what it cannot say", () => {
  const patch = (before, after) => mergePatch(new Raw(before), new Raw(after)).text;
  assert.equal(
    patch('{"a":null,"b":{"c":1,"d":2},"e":3}', '{"a":null,"b":{"c":1.0},"f":[null]}'),
    '{"b":{"c":1.0,"d":null},"e":null,"f":[null]}',
  );
  assert.equal(patch("[1]", "[2]"), "[2]");
  assert.throws(() => patch('{"a":1}', '{"a":{"b":null}}'), /cannot set a field to null/);
});

test("a pattern may be typed as tests", () => {
  assert.equal(readPattern("").text, "{}");
  assert.equal(
    readPattern('size.w>=640 size.w < 9007199254740993 name="a b" kind=cat id~^1 ok!=true').text,
    '{"size":{"w":{"$gte":640,"$lt":9007199254740993}},"name":"a b","kind":"cat","id":{"$regex":"^1"},"ok":{"$ne":true}}',
  );
  assert.throws(() => readPattern("cat"), /as JSON/);
  assert.throws(() => readPattern("a=1 a=2"), /twice/);
});

test("a test spelled as in another language means what it does there", () => {
  assert.equal(
    readPattern("a=>640 b==640 c>=.5 d=<-.5 e<>1 f!==1 g=~^x tag=<b>").text,
    '{"a":{"$gte":640},"b":640,"c":{"$gte":0.5},"d":{"$lte":-0.5},"e":{"$ne":1},"f":{"$ne":1},"g":{"$regex":"^x"},"tag":"<b>"}',
  );
  assert.throws(() => readPattern("w=>=640"), /one sign after w/);
});

test("any quotes make text, and a value that looks meant as something else is refused", () => {
  assert.equal(
    readPattern(`a='x y' b=“7” "c.d"='' e=O'Brien f>.5e1 g>5. h>2026-01-05 i=007 j=/a?b=1&c=2`).text,
    `{"a":"x y","b":"7","c.d":"","e":"O'Brien","f":{"$gt":0.5e1},"g":{"$gt":5},"h":{"$gt":"2026-01-05"},"i":"007","j":"/a?b=1&c=2"}`,
  );
  for (const typed of ['a="x', "a='x'b=1", "a=1,b=2", "a=1, b=2", "a=True", "a=['x']", "a>1,000", "a>5k", "a=+5"]) {
    assert.throws(() => readPattern(typed), /quotes/, typed);
  }
});

test("a template's type covers subtypes, but `*` covers no system type", () => {
  const covered = (template) => ["job", "job.a", "jobs", "sys.rule"].filter((type) => coversType(template, type));
  assert.deepEqual(["job", "=job", "jobs,sys", "*"].map(covered), [
    ["job", "job.a"],
    ["job"],
    ["jobs", "sys.rule"],
    ["job", "job.a", "jobs"],
  ]);
});
