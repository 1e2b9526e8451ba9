/** Slow work is repeated less often, so that a look at a large space does not load its server. */
const REST_FOR_EACH_MILLISECOND_OF_WORK = 8;
/** One run that takes up to this long is more often a busy browser than a costly question. */
const HICCUP = 2000;
const LONGEST_REST = 60_000;

/**
 * Runs `work` now and again after each rest, while the tab is visible and until the signal aborts. Polling holds no
 * connection open, of which a browser has only six for all of its tabs.
 * @param {AbortSignal} signal @param {number} rest
 * @param {(asked: boolean) => Promise<void>} work `asked` is true the first time, and after a call of the result.
 * @param {(error: unknown) => void} onError
 * @returns {() => void} Runs the work again at once.
 */
export function poll(signal, rest, work, onError) {
  let asked = true;
  let tookBefore = 0;
  let wake = () => {};
  signal.addEventListener("abort", () => wake());
  document.addEventListener("visibilitychange", () => wake(), { signal });
  (async () => {
    while (!signal.aborted) {
      const startedAt = performance.now();
      const wasAsked = asked;
      let cost = 0;
      asked = false;
      try {
        if (wasAsked || !document.hidden) await work(wasAsked);
        const took = performance.now() - startedAt;
        cost = (took > HICCUP ? took : Math.min(took, tookBefore)) * REST_FOR_EACH_MILLISECOND_OF_WORK;
        tookBefore = took;
      } catch (error) {
        if (!signal.aborted) onError(error);
      }
      if (asked || signal.aborted) continue;
      await new Promise((resolve) => {
        const timer = setTimeout(resolve, Math.min(Math.max(rest, cost), LONGEST_REST));
        wake = () => resolve(clearTimeout(timer));
      });
    }
  })();
  return () => {
    asked = true;
    wake();
  };
}
