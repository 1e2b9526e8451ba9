// The MQTT topics that have been heard, as a tree of their levels.

/** @import { Raw } from "../core/json.js" */
/** @import { Change, Entry } from "../core/replies.js" */

export const MOST_TOPICS = 5000;
/** Deeper levels are shown as one. */
const DEEPEST = 12;
/** Up to this many topics, every branch starts open. */
const FEW = 60;
/** In bytes. */
const LONGEST_KEY = 1024;

/** @typedef {{last: Entry, value: Raw | undefined, retained: Entry | undefined}} Topic */
/** @typedef {{name: string, path: string, depth: number, beneath: number, children: Map<string, Branch>, topic?: Topic}} Branch */

/** A topic that is too long to be a key has its hash for one. @param {Entry} entry @param {string} topic */
function isRetained({ key = "" }, topic) {
  return key === topic || (/^[\da-f]{64}$/.test(key) && new Blob([topic]).size > LONGEST_KEY);
}

export class TopicTree {
  /** @type {Map<string, Topic>} */
  #topics = new Map();
  /** What the viewer has opened or closed. @type {Map<string, boolean>} */
  #chosen = new Map();
  isFull = false;

  get size() {
    return this.#topics.size;
  }

  /** A topic stays after its message expires, since many devices report less often than that. @param {Change} change */
  hear({ event, entry }) {
    const members = entry?.data.members();
    const name = members?.get("topic")?.plain;
    if (!entry || name === undefined) return;
    const known = this.#topics.get(name);
    if (!["current", "written", "updated"].includes(event)) {
      const isCleared = known?.retained?.id === entry.id && ["deleted", "taken", "acked", "expired"].includes(event);
      if (isCleared) known.retained = undefined;
      if (isCleared && known.last.id === entry.id) this.#topics.delete(name);
    } else if (known || this.size < MOST_TOPICS) {
      const isStale = known && known.last.written_at > entry.written_at;
      const latest = isStale ? known : { last: entry, value: members?.get("value") };
      this.#topics.set(name, { ...latest, retained: isRetained(entry, name) ? entry : known?.retained });
    } else {
      this.isFull = true;
    }
  }

  /** @param {Branch} branch */
  isOpen({ path }) {
    return this.#chosen.get(path) ?? this.size <= FEW;
  }

  /** @param {Branch} branch */
  toggle(branch) {
    this.#chosen.set(branch.path, !this.isOpen(branch));
  }

  /** The branches that are not inside a closed one, from the top down. @returns {Branch[]} */
  visible() {
    /** @param {Branch} branch @returns {Branch[]} */
    const within = ({ children }) =>
      [...children.values()]
        .sort((a, b) => ORDER.compare(a.name, b.name))
        .flatMap((child) => [child, ...(this.isOpen(child) ? within(child) : [])]);
    return within(this.#grow());
  }

  #grow() {
    /** @type {Branch} */
    const root = { name: "", path: "", depth: -1, beneath: 0, children: new Map() };
    for (const [name, topic] of this.#topics) {
      const levels = name.split("/");
      if (levels.length > DEEPEST) levels.push(levels.splice(DEEPEST - 1).join("/"));
      let branch = root;
      for (const [depth, level] of levels.entries()) {
        const path = depth === 0 ? level : `${branch.path}/${level}`;
        const child = branch.children.get(level) ?? { name: level, path, depth, beneath: 0, children: new Map() };
        branch.children.set(level, child);
        branch.beneath++;
        branch = child;
      }
      branch.topic = topic;
    }
    return root;
  }
}

const ORDER = new Intl.Collator("en", { numeric: true });
