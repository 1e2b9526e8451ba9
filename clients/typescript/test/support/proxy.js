import { once } from "node:events";
import net from "node:net";

/** Numbers from 0 to 1, the same for the same seed. */
export function seeded(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

/**
 * A TCP proxy. `proxy.judge(chunk, isReply, link)` decides what befalls each chunk: "cut" closes the connection in its
 * place, "halve" does so after half of it, "lose" drops it silently, and a number delays it by that many milliseconds.
 */
export async function startProxy(targetPort) {
  const sockets = new Set();
  const listener = net.createServer((client) => {
    const server = net.connect(targetPort, "127.0.0.1");
    const link = {};
    for (const [from, to] of [
      [client, server],
      [server, client],
    ]) {
      let queue = Promise.resolve();
      sockets.add(from.setNoDelay());
      from.on("error", () => {});
      from.on("close", () => {
        sockets.delete(from);
        queue.then(() => link.silent || to.end());
      });
      from.on("data", (chunk) => {
        const fate = proxy.judge(chunk, from === server, link) ?? 0;
        queue = queue.then(async () => {
          if (fate === "lose" || link.silent || link.cut) return;
          if (typeof fate === "number") {
            if (fate > 0) await new Promise((resolve) => setTimeout(resolve, fate));
            return to.write(chunk);
          }
          proxy.cuts++;
          link.cut = true;
          to.end(chunk.subarray(0, fate === "halve" ? chunk.length >> 1 : 0));
          from.destroy();
        });
      });
    }
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const proxy = {
    port: listener.address().port,
    cuts: 0,
    judge: () => 0,
    stop() {
      listener.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  return proxy;
}
