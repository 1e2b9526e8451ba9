// Runs tasks that do nothing, until it is killed: worker.js tupled|bullmq PORT CONCURRENCY

const [side, port, concurrency] = [process.argv[2], ...process.argv.slice(3).map(Number)];

if (side === "tupled") {
  const { connect, Worker } = await import("../../clients/typescript/dist/node.js");
  new Worker(await connect(`tupled://127.0.0.1:${port}/main`), "task", async ({ data }) => data.n, { concurrency });
} else {
  const { Worker } = await import("bullmq");
  new Worker("task", async ({ data }) => data.n, { connection: { host: "127.0.0.1", port }, concurrency });
}
