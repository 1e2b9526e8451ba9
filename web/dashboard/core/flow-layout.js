// Places a flow's jobs in columns, each to the right of all that it needs. It takes time in proportion to the flow.

/** @import { Outline } from "./bulk.js" */

/**
 * @typedef {object} Box One job, or many of one type that are in the same column.
 * @property {string} key
 * @property {Outline[]} jobs None for a point that a line passes through.
 * @property {Box[]} before
 * @property {number} column
 * @property {number} x
 * @property {number} y Of its middle.
 * @property {number} height
 */
/** @typedef {{from: Box, to: Box, ends: [Box, Box]}} Line Part of the way from `ends[0]` to `ends[1]`. */
/** @typedef {{boxes: Box[], lines: Line[], boxOf: Map<string, Box>, width: number, height: number}} Layout */

export const BOX_WIDTH = 176;
const COLUMN = 228;
const HEIGHTS = { job: 50, stack: 76, point: 2 };
const GAP = 12;
const MARGIN = 20;
const MOST_UNSTACKED = 6;
/** Beyond this many, a line that skips columns goes straight, behind their boxes. */
const MOST_POINTS = 5000;

/** @param {Outline[]} jobs @returns {Layout} */
export function layOut(jobs) {
  const boxes = stack(jobs, columnsOf(jobs));
  const boxOf = new Map(boxes.flatMap((box) => box.jobs.map(({ id }) => [id, box])));
  /** @type {Line[]} */
  const lines = [];
  /** @type {Box[]} */
  const points = [];
  for (const end of boxes) {
    const needed = new Set(end.jobs.flatMap(({ needs = [] }) => needs.flatMap((id) => boxOf.get(id) ?? [])));
    for (const start of needed) {
      let from = start;
      const hasRoom = points.length + end.column - start.column < MOST_POINTS;
      while (from !== end) {
        const to = hasRoom && from.column + 1 < end.column ? newBox("", [], from.column + 1) : end;
        if (to !== end) points.push(to);
        to.before.push(from);
        lines.push({ from, to, ends: [start, end] });
        from = to;
      }
    }
  }
  return { boxes, lines, boxOf, ...place([...boxes, ...points]) };
}

/** The length of the longest chain of needs behind each job. @param {Outline[]} jobs */
function columnsOf(jobs) {
  const nodes = new Map(jobs.map(({ id }) => [id, { column: 0, waiting: 0, next: /** @type {string[]} */ ([]) }]));
  for (const { id, needs = [] } of jobs) {
    const [own, known] = [nodes.get(id), needs.filter((need) => nodes.has(need))];
    for (const need of known) nodes.get(need)?.next.push(id);
    if (own) own.waiting = known.length;
  }
  const settled = [...nodes.values()].filter(({ waiting }) => waiting === 0);
  for (const { column, next } of settled) {
    for (const node of next.flatMap((id) => nodes.get(id) ?? [])) {
      node.column = Math.max(node.column, column + 1);
      if (--node.waiting === 0) settled.push(node);
    }
  }
  return nodes;
}

/** @param {Outline[]} jobs @param {Map<string, {column: number}>} columns */
function stack(jobs, columns) {
  /** @type {Map<string, Outline[]>} */
  const alike = new Map();
  /** @param {Outline | undefined} job */
  const columnOf = (job) => columns.get(job?.id ?? "")?.column ?? 0;
  for (const job of jobs) {
    const key = `${columnOf(job)} ${job.type}`;
    if (!alike.get(key)?.push(job)) alike.set(key, [job]);
  }
  return [...alike].flatMap(([key, some]) =>
    some.length > MOST_UNSTACKED
      ? [newBox(key, some, columnOf(some[0]))]
      : some.map((job) => newBox(job.id, [job], columnOf(job))),
  );
}

/** @param {string} key @param {Outline[]} jobs @param {number} column @returns {Box} */
function newBox(key, jobs, column) {
  const height = [HEIGHTS.point, HEIGHTS.job][jobs.length] ?? HEIGHTS.stack;
  return { key, jobs, before: [], column, x: MARGIN + column * COLUMN, y: 0, height };
}

/** Each column follows the order of the one before, so that few lines cross. @param {Box[]} boxes */
function place(boxes) {
  /** @type {Box[][]} */
  const columns = [];
  for (const box of boxes) if (!columns[box.column]?.push(box)) columns[box.column] = [box];
  /** @param {Box[]} column */
  const heightOf = (column) => column.reduce((sum, { height }) => sum + height + GAP, -GAP);
  const tallest = columns.reduce((most, column) => Math.max(most, heightOf(column)), 0);
  for (const column of columns.filter(Boolean)) {
    for (const box of column) box.y = box.before.reduce((sum, { y }) => sum + y, 0) / Math.max(1, box.before.length);
    let top = MARGIN + (tallest - heightOf(column)) / 2;
    for (const box of column.sort((a, b) => a.y - b.y)) {
      box.y = top + box.height / 2;
      top += box.height + GAP;
    }
  }
  return { width: 2 * MARGIN + (columns.length - 1) * COLUMN + BOX_WIDTH, height: 2 * MARGIN + tallest };
}
