// A waiting `read` sees each new entry before a taker gets it. So does a follower, which needs no connection to itself.

import type { Change, Entry, Identity, Json } from "./entry.js";
import { TooOldError } from "./errors.js";
import type { NoPlaceToWait } from "./exchange.js";
import { Follower } from "./follower.js";
import { parse } from "./json.js";
import type { Session } from "./session.js";

const REMOVALS = new Set(["taken", "acked", "deleted", "expired", "moved"]);

interface Read {
  as?: Identity;
  limit?: number;
  min?: number;
  order?: string;
  request_id?: string;
}

export async function readByFollowing(
  session: Session,
  { request, deadline }: NoPlaceToWait,
  signal: AbortSignal | undefined,
): Promise<Entry | Entry[] | null> {
  const given = [...request.values].map(([name, { text, quoted }]) => [name, quoted ? text : parse(text)]);
  const { as, limit, min, order, request_id: _, ...template }: Read = Object.fromEntries(given);
  const least = min ?? 1;
  const look = (): Promise<Entry | Entry[] | null> =>
    session.request("read", { ...template, limit, min, order }, { as, signal, wait: 0 });

  for (;;) {
    const changes = new Follower(session, template, { as, signal, bodies: true, current: least > 1 });
    const ready = new Map<string, Entry>();
    try {
      await changes.started;
      const present = await look();
      if (present) return present;
      for await (const change of changes.until(deadline)) {
        apply(change, ready, as);
        if (ready.size < least) continue;
        const seen = inOrder([...ready.values()], order);
        if (limit === undefined) return seen[0] ?? null;
        // If they are all still there, the server can give those that came with them too.
        const batch = ((await look()) ?? []) as Entry[];
        const ids = new Set(batch.map(({ id }) => id));
        return seen.every(({ id }) => ids.has(id)) ? batch : seen;
      }
      return null;
    } catch (error) {
      if (!(error instanceof TooOldError)) throw error;
    }
  }
}

function apply(change: Change, ready: Map<string, Entry>, caller: Identity | undefined): void {
  const { event, entry } = change;
  if (!entry) return;
  const place = `${change.space}/${entry.id}`;
  const isReady = entry.state === "ready" && !REMOVALS.has(event) && change.matches !== false;
  if (isReady && reaches(entry.to, caller)) ready.set(place, entry);
  else ready.delete(place);
}

function reaches(to: Identity = {}, caller: Identity = {}): boolean {
  return Object.entries(to).every(([member, wanted]) => {
    const own = [caller[member as keyof Identity]].flat();
    return [wanted].flat().every((value) => own.includes(value));
  });
}

/** They come oldest first. */
function inOrder(entries: Entry[], order = "oldest"): Entry[] {
  if (order === "newest") return entries.reverse();
  const [, minus, path] = /^(-?)data\.(.+)$/.exec(order) ?? [];
  const field = (value: unknown, name: string): unknown => (value as Record<string, Json> | null)?.[name];
  const rank = (entry: Entry): number => (path?.split(".").reduce(field, entry.data) ?? entry.priority ?? 0) as number;
  const sign = path && !minus ? 1 : -1;
  return entries.sort((a, b) => sign * (Number(rank(a) > rank(b)) - Number(rank(a) < rank(b))));
}
