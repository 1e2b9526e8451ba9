/** @import { Change } from "../core/replies.js" */
import { h } from "../core/dom.js";

const MOST_ROWS = 300;

/** @typedef {{kind?: string, draw: () => HTMLElement}} Line A gap has no kind, and always shows. */

/** The rows of the live tail. It keeps the newest of every kind of event, so that a change of filter loses none. */
export class Tail {
  rows = h("tbody");
  /** Newest first. @type {Line[]} */
  #lines = [];
  #drawRow;
  #chosen;

  /** @param {(change: Change) => HTMLElement} drawRow @param {Set<string>} chosen With none chosen, all are shown. */
  constructor(drawRow, chosen) {
    this.#drawRow = drawRow;
    this.#chosen = chosen;
  }

  /** @param {Change[]} changes Oldest first. */
  add(changes) {
    this.#put(changes.map((change) => ({ kind: change.event, draw: () => this.#drawRow(change) })).reverse());
  }

  /** @param {string} why */
  addGap(why) {
    this.#put([{ draw: () => h("tr", { class: "gap" }, h("td", { colspan: 7 }, why)) }]);
  }

  clear() {
    this.#lines = [];
    this.redraw();
  }

  /** For when the chosen kinds have changed. */
  redraw() {
    this.rows.replaceChildren(...this.#draw(this.#lines));
  }

  /** @param {Line[]} lines */
  #put(lines) {
    /** @type {Map<string | undefined, number>} */
    const seen = new Map();
    this.#lines = [...lines, ...this.#lines].filter(({ kind }) => {
      seen.set(kind, (seen.get(kind) ?? 0) + 1);
      return (seen.get(kind) ?? 0) <= MOST_ROWS;
    });
    this.rows.prepend(...this.#draw(lines));
    while (this.rows.rows.length > MOST_ROWS) this.rows.lastElementChild?.remove();
  }

  /** @param {Line[]} lines */
  #draw(lines) {
    const wanted = lines.filter(({ kind }) => kind === undefined || this.#chosen.size === 0 || this.#chosen.has(kind));
    return wanted.slice(0, MOST_ROWS).map(({ draw }) => draw());
  }
}
