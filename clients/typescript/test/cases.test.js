import { readFileSync } from "node:fs";
import { after, describe, test } from "node:test";
import * as client from "tupled";
import { parse } from "../dist/json.js";
import { runCase } from "./support/cases.js";
import { startServer } from "./support/server.js";

const { cases } = parse(readFileSync(new URL("../../cases.json", import.meta.url), "utf8"));
const server = await startServer();
after(() => server.stop());

for (const scheme of ["tupled", "http"]) {
  describe(`the shared cases over ${scheme}://`, () => {
    for (const each of cases) test(each.name, () => runCase(client, server.freshUrl(scheme), each));
  });
}
