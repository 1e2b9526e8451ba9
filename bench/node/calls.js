// Writes then takes, and prints the figures: calls.js tupled|redis PORT CALLERS WARM_UP COUNT <DATA

import { deepStrictEqual } from "node:assert";
import { json } from "node:stream/consumers";

const [side, port, callers, warmUp, count] = [process.argv[2], ...process.argv.slice(3).map(Number)];
const data = await json(process.stdin);

const SIDES = {
  async tupled() {
    const { connect } = await import("../../clients/typescript/dist/node.js");
    const space = await connect(`tupled://127.0.0.1:${port}/main`);
    return async () => {
      await space.write("job", data);
      return (await space.take("job")).data;
    };
  },

  async redis(options) {
    const { Redis } = await import("ioredis");
    const redis = new Redis({ host: "127.0.0.1", port, ...options });
    return async () => {
      await redis.rpush("jobs", JSON.stringify(data));
      return JSON.parse(await redis.lpop("jobs"));
    };
  },

  pipelining: () => SIDES.redis({ enableAutoPipelining: true }),
};

const pair = await SIDES[side]();

async function run(pairs) {
  const caller = async () => {
    for (let done = 1; done < pairs / callers; done++) await pair();
    return pair();
  };
  return (await Promise.all(Array.from({ length: callers }, caller))).at(-1);
}

await run(warmUp);
const [began, before] = [performance.now(), process.cpuUsage()];
const last = await run(count);
const [seconds, { user, system }] = [(performance.now() - began) / 1000, process.cpuUsage(before)];
deepStrictEqual(last, data);
console.log(JSON.stringify({ rate: count / seconds, client: (user + system) / count }));
process.exit();
