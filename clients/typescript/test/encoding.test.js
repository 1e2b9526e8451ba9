import assert from "node:assert/strict";
import { test } from "node:test";
import { parse, stringify } from "../dist/json.js";
import { ReplyReader } from "../dist/replies.js";
import { makeRequest, toObject, toWords } from "../dist/request.js";
import { BUFFERS, encodeCommand } from "../dist/resp.js";
import { seeded } from "./support/proxy.js";

test("an integer that a number cannot hold safely is read as a bigint", () => {
  for (const [text, value] of [
    ["9007199254740991", 9007199254740991],
    ["9007199254740992", 9007199254740992n],
    ["-9007199254740993", -9007199254740993n],
    ["18446744073709551615", 18446744073709551615n],
    ["9007199254740993.0", 9007199254740993n],
    ["9.007199254740993e15", 9007199254740993n],
    ["-1.5e17", -1.5e17],
    ["1e400", 10n ** 400n],
    ["1e300", 1e300],
    ["0.12345678901234566", 0.12345678901234566],
    ['"12345678901234567890"', "12345678901234567890"],
  ]) {
    assert.deepEqual(parse(` { "n" : [ ${text} ] } `), { n: [value] });
  }
});

test("a large number is written with its exact value", () => {
  assert.equal(
    stringify([1700000000123000000, 6.02214076e23, 1e18, -0, 2n ** 60n], "data"),
    "[1.700000000123e+18,6.02214076e+23,1e+18,-0.0,1152921504606846976]",
  );
});

test("a number that may have lost digits is refused", () => {
  for (const digits of ["9007199254740993", "-1234567890123456789", "18446744073709551615"]) {
    assert.throws(() => stringify({ id: Number(digits) }, "data"), /data\.id is .* use a bigint/);
  }
});

test("any JSON value comes back as it was", () => {
  const random = seeded(1);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const text = () => pick(["", '"', "\\", '\\"', "a,b:[{", "\0", "🌍", "__proto__", "1234567890123456789"]);
  const some = (make) => Array.from({ length: Math.floor(random() * 4) }, make);
  const value = (depth) =>
    pick([
      text,
      () => pick([null, true, false, -0, 2n ** 64n, -(2n ** 53n)]),
      () => (random() - 0.5) * 10 ** (pick([-30, -15, 0, 30]) + Math.floor(random() * 15)),
      () => Number(((random() - 0.5) * 10 ** (15 + random() * 15)).toPrecision(15)),
      () => (depth > 4 ? [] : some(() => value(depth + 1))),
      () => (depth > 4 ? {} : Object.fromEntries(some(() => [text(), value(depth + 1)]))),
    ])();
  for (let round = 0; round < 3000; round++) {
    const original = [value(0), value(0)];
    assert.deepEqual(parse(stringify(original, "data")), original);
  }
});

test("replies are read alike wherever the bytes are split", () => {
  const bytes = Buffer.from('+OK\r\n$8\r\n"é\r\n é\r\n$-1\r\n-LOST it lapsed\r\n$0\r\n\r\n');
  for (let size = 1; size <= bytes.length; size++) {
    const reader = new ReplyReader(BUFFERS);
    const answers = [];
    for (let at = 0; at < bytes.length; at += size) answers.push(...reader.read(bytes.subarray(at, at + size)));
    assert.deepEqual(
      answers.map(({ text, error }) => error?.name ?? text),
      ["OK", '"é\r\n é', null, "LostError", ""],
    );
  }
});

test("a long text keeps every character on its way out and back", () => {
  for (const text of ["a", "é", "\ufeff☃", "😀"].map((letter) => `${letter.repeat(20_000)}.`)) {
    const sent = Buffer.concat(encodeCommand([text, "next"]).map((part) => Buffer.from(part)));
    const answers = [...new ReplyReader(BUFFERS).read(sent.subarray("*2\r\n".length))];
    assert.deepEqual(
      answers.map((answer) => answer.text),
      [text, "next"],
    );
  }
});

test("RDF goes as plain text over RESP, and as a JSON string over HTTP", () => {
  const request = makeRequest("write", "main", { type: "doc", data: '<a:s> <a:p> "o" .', format: "turtle" });
  assert.deepEqual(toWords(request), ["write", "main", "doc", '<a:s> <a:p> "o" .', "format", "turtle"]);
  assert.deepEqual(JSON.parse(toObject(request.values)), { type: "doc", data: '<a:s> <a:p> "o" .', format: "turtle" });
});
