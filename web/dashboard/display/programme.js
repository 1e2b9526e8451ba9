// What a display should be showing. It follows the entries and takes none, so a reload or a second screen shows the same.

/** @import { Entry, Identity, Replies } from "../core/replies.js" */
import { hasCode } from "../core/api.js";

/** @typedef {<Op extends keyof Replies>(op: Op, values: object) => Promise<Replies[Op]>} Ask */

const ENDINGS = new Set(["taken", "acked", "deleted", "expired", "moved"]);

export class Programme {
  /** Those routed to this display, in the order of their last change. @type {Map<string, Entry>} */
  #entries = new Map();
  /** @type {string | undefined} */
  #cursor;
  #isWhole = false;
  #ask;
  #identity;

  /** @param {Ask} ask @param {Identity} identity */
  constructor(ask, identity) {
    this.#ask = ask;
    this.#identity = identity;
  }

  /**
   * Catches up, and gives the entry to show: that of the highest priority, and among those the last written.
   * @param {boolean} isPatient Whether to wait a while for a change.
   */
  async next(isPatient) {
    do {
      await this.#follow(isPatient && this.#isWhole);
    } while (!this.#isWhole);
    const rank = (/** @type {Entry} */ entry) => Number(entry.priority?.text ?? 0);
    const ready = [...this.#entries.values()].filter(({ state }) => state === "ready");
    return ready.sort((a, b) => rank(a) - rank(b) || readyAt(a) - readyAt(b)).at(-1);
  }

  /** @param {boolean} waits */
  async #follow(waits) {
    const start = this.#cursor ? { after: this.#cursor } : { current: true };
    try {
      const { events, cursor } = await this.#ask("follow", {
        type: "display.show",
        ...start,
        wait: waits ? "10s" : "0",
      });
      this.#cursor = cursor;
      for (const { event, entry } of events) {
        this.#isWhole ||= event === "synced";
        if (!entry) continue;
        this.#entries.delete(entry.id);
        if (!ENDINGS.has(event) && this.#isFor(entry)) this.#entries.set(entry.id, entry);
      }
    } catch (error) {
      if (!hasCode(error, "TOOOLD")) throw error;
      this.#entries.clear();
      this.#cursor = undefined;
      this.#isWhole = false;
    }
  }

  /** `follow` is not routed. A name in a URL is text, so the device `"2"` answers to `2` as well. @param {Entry} entry */
  #isFor({ to = {} }) {
    return Object.entries(to).every(([part, wanted]) =>
      [wanted].flat().every((value) => [this.#identity[part]].flat().includes(String(value))),
    );
  }
}

/** @param {Entry} entry */
function readyAt(entry) {
  return Date.parse(entry.ready_at ?? entry.written_at);
}
