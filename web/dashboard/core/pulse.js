// Asks the server a trivial question twice a second, so that its silence is noticed whatever the view is waiting for.

import { abandonReads, hasCode, request } from "./api.js";
import { liveness } from "./liveness.js";

const EVERY = 500;
/** After this long the page says that it is not live. */
const OVERDUE = 2000;
/** After this long the connections are taken for dead. A cluster with no leader says so sooner. */
const HOPELESS = 6000;

/** @param {() => string} space The one on show. @param {AbortSignal} signal */
export async function keepPulse(space, signal) {
  while (!signal.aborted) {
    if (!document.hidden) await beat(space(), signal);
    await new Promise((resolve) => setTimeout(resolve, EVERY));
  }
}

/** @param {string} space @param {AbortSignal} signal */
async function beat(space, signal) {
  const overdue = setTimeout(() => liveness.isLive && liveness.lose(), OVERDUE);
  const hopeless = AbortSignal.timeout(HOPELESS);
  try {
    // No entry has this id. In a cluster only a leader with a majority can say so.
    const body = { type: "*", id: "e0" };
    await request(`spaces/${space}/count`, { body, signal: AbortSignal.any([signal, hopeless]), isUrgent: true });
    liveness.regain();
  } catch (error) {
    if (hopeless.aborted) abandonReads();
    else if (hasCode(error, "TRYAGAIN")) liveness.lose(`The server cannot serve: ${Object(error).message}.`);
    // Any other refusal is an answer.
    else if (!hasCode(error, "UNREACHABLE")) liveness.regain();
  } finally {
    clearTimeout(overdue);
  }
}
