// Submits jobs, checks every result, and prints the rate: submit.js tupled|bullmq PORT WARM_UP COUNT

const [side, port, warmUp, count] = [process.argv[2], ...process.argv.slice(3).map(Number)];
const BATCH = 1000;

/** Each side gives a function that submits a batch, and then a promise of each result. */
const SIDES = {
  async tupled() {
    const { connect } = await import("../../clients/typescript/dist/node.js");
    const space = await connect(`tupled://127.0.0.1:${port}/main`);
    return async (batch) =>
      (await Promise.all(batch.map((data) => space.submit("task", data)))).map((job) => job.result());
  },

  // This is BullMQ's cheapest way: `waitUntilFinished` would add a script call and listeners for each job.
  async bullmq() {
    const { Queue, QueueEvents } = await import("bullmq");
    const connection = { host: "127.0.0.1", port };
    // An event that is trimmed before it is read would be a lost result.
    const queue = new Queue("task", { connection, streams: { events: { maxLen: 10_000_000 } } });
    const events = new QueueEvents("task", { connection, lastEventId: "0-0" });
    await events.waitUntilReady();
    const results = new Map();
    const resultOf = (id) => {
      if (!results.has(id)) {
        const result = {};
        result.promise = new Promise((resolve) => Object.assign(result, { resolve }));
        results.set(id, result);
      }
      return results.get(id);
    };
    events.on("completed", ({ jobId, returnvalue }) => resultOf(jobId).resolve(returnvalue));
    return async (batch) =>
      (await queue.addBulk(batch.map((data) => ({ name: "task", data })))).map(({ id }) => resultOf(id).promise);
  },
};

const submit = await SIDES[side]();

async function run(jobs) {
  const results = [];
  for (let first = 0; first < jobs; first += BATCH) {
    results.push(
      ...(await submit(Array.from({ length: Math.min(BATCH, jobs - first) }, (_, n) => ({ n: first + n })))),
    );
  }
  if ((await Promise.all(results)).some((result, n) => result !== n)) throw new Error("a job has the wrong result");
}

await run(warmUp);
const began = performance.now();
await run(count);
console.log(JSON.stringify({ rate: count / ((performance.now() - began) / 1000) }));
process.exit();
