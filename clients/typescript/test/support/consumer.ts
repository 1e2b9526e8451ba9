// A user's program, which the package test compiles against the installed package and then runs.

import { type Claim, connect, type Entry, LostError, type Written } from "tupled";

interface Resize {
  w: number;
  tags: string[];
  owner?: { id: bigint };
}

const space = await connect();
const resize: Resize = { w: 640, tags: ["gpu"], owner: { id: 2n ** 63n } };
await space.write("job.resize", resize, { ttl: "5m" });
const seen: Entry<Resize> = await space.read<Resize>("job", { w: { $lte: 1024 }, tags: { $contains: "gpu" } });
const batch: Entry<Resize>[] = await space.read<Resize>("job", { owner: {} }, { limit: 5 });
await space.write("point", ["point", 1, 2]);
await space.take<[string, number, number]>("point", ["point", {}, { $gt: 1 }]);
const [note] = await space.atomic<[Written]>([{ op: "write", type: "note", data: { text: "hi" } }]);
await space.update(note.id, { text: null });
{
  await using job: Claim<Resize> = await space.claim<Resize>("job");
  await job.update({ w: 800 });
  await job.ack();
  await job.renew().catch((error) => console.log(error instanceof LostError));
}
console.log(seen.data.owner?.id, batch.length, seen.from?.app);

export async function mistakes(): Promise<void> {
  // @ts-expect-error A wait that can run out may give null.
  (await space.take("job", {}, { wait: "2s" })).id;
  // @ts-expect-error The type has no such field.
  await space.take<Resize>("job", { width: 640 });
  // @ts-expect-error The field is a number.
  await space.take<Resize>("job", { w: "640" });
  // @ts-expect-error No such option.
  await space.write("job", {}, { tll: "5m" });
}
