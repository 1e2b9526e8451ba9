import { liveness } from "./liveness.js";

/** Slow work is repeated less often, so that a look at a large space does not load its server. */
const REST_FOR_EACH_MILLISECOND_OF_WORK = 8;
const LONGEST_REST = 10_000;

/**
 * Runs `work` now and again after each rest, while the tab is visible and until the signal aborts. Polling holds no
 * connection open, of which a browser has only six for all of its tabs.
 * @param {AbortSignal} signal @param {number} rest
 * @param {(asked: boolean) => Promise<void>} work `asked` is true the first time, after a call of the result, and when
 *   the server is back.
 * @param {(error: unknown) => void} onError
 * @returns {() => void} Runs the work again at once.
 */
export function poll(signal, rest, work, onError) {
  let asked = true;
  let tookBefore = 0;
  let wake = () => {};
  const refresh = () => {
    asked = true;
    wake();
  };
  signal.addEventListener("abort", () => wake());
  document.addEventListener("visibilitychange", () => wake(), { signal });
  liveness.addEventListener("regained", refresh, { signal });
  (async () => {
    while (!signal.aborted) {
      const startedAt = performance.now();
      const wasAsked = asked;
      let took = 0;
      asked = false;
      try {
        if (wasAsked || !document.hidden) await work(wasAsked);
        // Time spent on a server that was away says nothing of what the question costs.
        if (liveness.isLive && !asked) took = performance.now() - startedAt;
      } catch (error) {
        if (!signal.aborted) onError(error);
      }
      // One slow run is more often a busy browser than a costly question.
      const cost = Math.min(took, tookBefore) * REST_FOR_EACH_MILLISECOND_OF_WORK;
      tookBefore = took;
      if (asked || signal.aborted) continue;
      await new Promise((resolve) => {
        const timer = setTimeout(resolve, Math.max(rest, Math.min(cost, LONGEST_REST)));
        wake = () => resolve(clearTimeout(timer));
      });
    }
  })();
  return refresh;
}
