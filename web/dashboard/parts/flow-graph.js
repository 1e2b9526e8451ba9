// Draws a flow. Only the part that is in view is in the page, so its size costs the browser nothing.

/** @import { Box, Layout, Line } from "../core/flow-layout.js" */
import { h, show, svg } from "../core/dom.js";
import { BOX_WIDTH } from "../core/flow-layout.js";
import { number } from "../core/format.js";
import { caption, partsOf, stateBar, tallyOf } from "./jobs.js";
import { button } from "./widgets.js";

const ZOOM = { least: 0.25, leastToFit: 0.7, most: 1.5, step: 1.25 };
/** Boxes this far out of view are drawn too, so that the Tab key can reach them. */
const BEYOND = 400;
const MOST_LINES = 1500;

/** @param {(box: Box) => void} choose @param {AbortSignal} signal */
export function flowGraph(choose, signal) {
  const picture = svg("svg", { role: "group", "aria-label": "The flow's jobs" });
  const pane = h("div", { class: "graph" }, picture);
  /** @type {Layout | undefined} */
  let layout;
  /** @type {Box | undefined} */
  let chosen;
  let zoom = 0;

  function draw() {
    if (!layout) return;
    const { width, height, boxes, lines } = layout;
    zoom ||= Math.min(1, Math.max(ZOOM.leastToFit, pane.clientWidth / width));
    const size = {
      width: Math.floor(width * zoom),
      height: Math.floor(height * zoom),
      viewBox: `0 0 ${width} ${height}`,
    };
    for (const [name, value] of Object.entries(size)) picture.setAttribute(name, String(value));
    const [left, top] = [pane.scrollLeft / zoom - BEYOND, pane.scrollTop / zoom - BEYOND];
    const [right, bottom] = [left + pane.clientWidth / zoom + 2 * BEYOND, top + pane.clientHeight / zoom + 2 * BEYOND];
    /** @param {Box} a @param {Box} b */
    const isInView = (a, b) => b.x > left && a.x < right && Math.max(a.y, b.y) > top && Math.min(a.y, b.y) < bottom;
    const seen = lines.filter(({ from, to }) => isInView(from, to));
    const isLit = (/** @type {Line} */ { ends }) => chosen !== undefined && ends.includes(chosen);
    const paths = [seen.filter((line) => !isLit(line)), seen.filter(isLit)].map((some, isOfChosen) =>
      svg("path", { class: isOfChosen ? "line lit" : "line", d: some.slice(0, MOST_LINES).map(curve).join("") }),
    );
    const drawn = boxes.filter((box) => isInView(box, box)).map((box) => drawBox(box, box === chosen, choose));
    show(picture, paths, drawn);
  }

  /** @param {number} factor */
  function zoomBy(factor) {
    const [x, y] = [pane.scrollLeft + pane.clientWidth / 2, pane.scrollTop + pane.clientHeight / 2];
    const before = zoom;
    zoom = Math.min(ZOOM.most, Math.max(ZOOM.least, zoom * factor));
    draw();
    centre(x / before, y / before);
  }

  /** @param {number} x @param {number} y */
  function centre(x, y) {
    pane.scrollTo(x * zoom - pane.clientWidth / 2, y * zoom - pane.clientHeight / 2);
    draw();
  }

  pane.onscroll = draw;
  addEventListener("resize", draw, { signal });
  pane.onpointermove = ({ buttons, pointerType, movementX, movementY, target }) => {
    if (buttons === 1 && pointerType === "mouse" && target !== pane) pane.scrollBy(-movementX, -movementY);
  };
  picture.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    event.target?.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  };
  const controls = [
    button("−", () => zoomBy(1 / ZOOM.step), { "aria-label": "Zoom out", "data-repeats": true }),
    button("+", () => zoomBy(ZOOM.step), { "aria-label": "Zoom in", "data-repeats": true }),
  ];
  return {
    element: h("section", { class: "card graph-card" }, pane, h("div", { class: "row" }, controls)),
    /** @param {Layout} next @param {Box | undefined} box @param {boolean} bringIntoView */
    update(next, box, bringIntoView) {
      [layout, chosen] = [next, box];
      draw();
      if (box && bringIntoView) centre(box.x + BOX_WIDTH / 2, box.y);
    },
  };
}

/** @param {Line} line */
function curve({ from, to }) {
  const [start, middle] = [from.x + BOX_WIDTH, (from.x + BOX_WIDTH + to.x) / 2];
  const end = to.jobs.length === 0 ? `h${BOX_WIDTH}` : "m-6 -4l6 4l-6 4";
  return `M${start} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${to.x} ${to.y}${end}`;
}

/** @param {string} text @param {number} most */
function cut(text, most) {
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

/** @param {Box} box @param {boolean} isChosen @param {(box: Box) => void} choose */
function drawBox(box, isChosen, choose) {
  const { key, jobs, x, y, height } = box;
  const [first] = jobs;
  if (!first) return null;
  const tally = tallyOf(jobs);
  const counts = partsOf(tally).map(([state, count]) => `${number(count)} ${state}`);
  const tone = ["dead", "claimed", "ready", "delayed", "blocked"].find((state) => tally[state]) ?? first.state;
  const name = jobs.length === 1 ? `${first.type} ${first.id}, ${tone}` : `${first.type}, ${counts.join(", ")}`;
  const detail =
    jobs.length === 1
      ? svg(
          "text",
          { x: 12, y: 38, class: "note" },
          svg("tspan", {}, tone),
          ` ${cut(caption(first) || first.id, 24 - tone.length)}`,
        )
      : [
          svg("text", { x: 12, y: 38, class: "note" }, svg("tspan", {}, `${number(jobs.length)} jobs`)),
          stateBar(tally, { x: 12, y: 45, width: BOX_WIDTH - 24, height: 6 }),
          svg("text", { x: 12, y: 66, class: "note" }, cut(counts.join(", "), 26)),
        ];
  const control = { role: "button", tabindex: 0, "aria-label": name, "aria-pressed": String(isChosen) };
  return svg(
    "g",
    {
      ...control,
      "data-key": key,
      "data-tone": tone,
      transform: `translate(${x} ${y - height / 2})`,
      onclick: () => choose(box),
    },
    svg("title", {}, name),
    jobs.length > 1 && svg("rect", { class: "box", x: 4, y: 4, width: BOX_WIDTH, height, rx: 8 }),
    svg("rect", { class: "box", width: BOX_WIDTH, height, rx: 8 }),
    svg("text", { x: 12, y: 21 }, first.type.length > 20 ? `…${first.type.slice(-19)}` : first.type),
    detail,
  );
}
