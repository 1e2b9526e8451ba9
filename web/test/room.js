// What the tests of actions and displays share.

import { once } from "node:events";
import { createServer } from "node:http";
import { startServer, tupled } from "../../clients/typescript/test/support/server.js";
import { browser } from "./site.js";

export const MARKUP = `</title><img src=x onerror="document.title='ran'">&amp;`;
/** A PNG of 2 by 1 pixels. */
export const PICTURE = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAIAAAABCAIAAAB7QOjdAAAADUlEQVR4nGP4zwAE/wEHAAH/4iOeWQAAAABJRU5ErkJggg==",
  "base64",
);

/** A server of the test's own, which `restart` kills and starts again. `run` gives it a command. */
export async function startRoom(t, flags = ["--memory"]) {
  let server = await startServer(flags);
  t.after(() => server.stop());
  const { port } = server;
  return {
    origin: `http://127.0.0.1:${port}`,
    run: (...words) => tupled(...words, "--url", `tupled://127.0.0.1:${port}`),
    async restart(meanwhile = async () => {}, newFlags = flags) {
      await server.stop();
      await meanwhile();
      server = await startServer(newFlags, port);
    },
  };
}

/** A page in a browser profile of its own. */
export async function openPage(t, url) {
  const page = await browser.newPage({ viewport: { width: 800, height: 450 } });
  page.setDefaultTimeout(60_000);
  t.after(() => page.close());
  await page.goto(url);
  return page;
}

/** Somebody else's web site, which has one page. */
export async function otherSite(t, html) {
  const site = { visits: 0 };
  const server = createServer((request, response) => {
    if (request.url === "/") site.visits++;
    response.setHeader("content-type", "text/html").end(html);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return Object.assign(site, { url: `http://localhost:${server.address().port}/` });
}
