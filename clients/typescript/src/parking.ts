// A browser opens six HTTP/1.1 connections to a host, for all of its tabs together. If waits held them all, nothing
// else could be sent, not even the write that they wait for. So only a few waits may stay parked on a connection.

const PLACES = 4;

/** For pages that have no Web Locks, which need a secure context. */
const takenHere = new Set<string>();

/** Returns the function that gives the place back, or null if all are in use. */
export async function park(origin: string): Promise<(() => void) | null> {
  if (!("location" in globalThis)) return () => {};
  for (let place = 0; place < PLACES; place++) {
    const name = `tupled wait ${place} ${origin}`;
    if (takenHere.has(name)) continue;
    takenHere.add(name);
    const unlock = await lockAcrossTabs(name);
    if (unlock) {
      return () => {
        takenHere.delete(name);
        unlock();
      };
    }
    takenHere.delete(name);
  }
  return null;
}

function lockAcrossTabs(name: string): Promise<(() => void) | null> {
  return new Promise((resolve) => {
    const withoutLock = (): void => resolve(() => {});
    if (!globalThis.navigator?.locks) return withoutLock();
    const hold = (lock: Lock | null): Promise<void> | void =>
      lock ? new Promise<void>((unlock) => resolve(unlock)) : resolve(null);
    navigator.locks.request(name, { ifAvailable: true }, hold).catch(withoutLock);
  });
}
