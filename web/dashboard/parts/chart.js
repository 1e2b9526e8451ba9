import { h, show, svg } from "../core/dom.js";
import { span } from "../core/format.js";

/** @typedef {{name: string, tone: string, values: number[]}} Series A value that is not a number leaves a gap. */

const WIDTH = 600;
const HEIGHT = 100;
const SHORTEST_WINDOW = 30_000;

/** A round number at or above a peak. @param {number} peak */
export function roundUp(peak) {
  const scale = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  return ([1, 2, 4, 6, 8, 10].find((step) => step * scale >= Math.max(peak, 2)) ?? 10) * scale;
}

/**
 * A line chart over time. Its legend gives the latest values, or those under the pointer.
 * @param {string} title @param {(value: number) => string} format @param {(peak: number) => number} topFor
 */
export function timeChart(title, format, topFor = roundUp) {
  const legend = h("div", { class: "legend" });
  const plot = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" });
  const scale = h("div", { class: "scale" });
  const axis = h("div", { class: "axis" });
  const body = h("div", { class: "plot" }, scale, plot, axis);
  const element = h("section", { class: "card chart" }, h("header", {}, h("h2", {}, title)), legend, body);
  /** @type {{times: number[], series: Series[]}} */
  let data = { times: [], series: [] };
  /** From 0 at the left to 1 at the right. @type {number | undefined} */
  let pointer;

  function draw() {
    const { times, series } = data;
    const end = times.at(-1) ?? 0;
    const window = Math.max(SHORTEST_WINDOW, end - (times[0] ?? 0));
    const xs = times.map((time) => WIDTH * (1 - (end - time) / window));
    const top = topFor(Math.max(0, ...series.flatMap(({ values }) => values.filter(Number.isFinite))));
    const at = pointer === undefined ? xs.length - 1 : xs.findIndex((x) => x >= Math.min(1, pointer ?? 1) * WIDTH);
    const lines = series.map(({ tone, values }) => {
      const points = values.map((value, index) =>
        Number.isFinite(value) ? `${xs[index]?.toFixed(1)},${(HEIGHT * (1 - value / top)).toFixed(1)}` : "|",
      );
      const stretches = points
        .join(" ")
        .split("|")
        .map((stretch) => stretch.trim());
      const shapes = stretches.filter(Boolean).map((stretch) => {
        const across = stretch.match(/\S+(?=,)/g) ?? [];
        const area = svg("polygon", { points: `${across[0]},${HEIGHT} ${stretch} ${across.at(-1)},${HEIGHT}` });
        return [area, svg("polyline", { points: stretch })];
      });
      return svg("g", { "data-tone": tone }, shapes);
    });
    const grid = svg("path", { class: "grid", d: `M0 0H${WIDTH}M0 ${HEIGHT / 2}H${WIDTH}M0 ${HEIGHT}H${WIDTH}` });
    const marker = pointer !== undefined && at >= 0 && svg("path", { class: "marker", d: `M${xs[at]} 0V${HEIGHT}` });
    show(plot, grid, lines.reverse(), marker);
    show(
      scale,
      [top, top / 2, 0].map((value) => h("span", {}, format(value))),
    );
    const age = end - (times[at] ?? end);
    show(axis, h("span", {}, `${span(window)} ago`), h("span", {}, age > 0 ? `showing ${span(age)} ago` : "now"));
    const keys = series.map(({ name, tone, values }) =>
      h(
        "span",
        { "data-tone": tone },
        `${name} `,
        h("b", {}, Number.isNaN(values[at]) ? "–" : format(values[at] ?? 0)),
      ),
    );
    show(legend, keys);
  }

  plot.onpointermove = (event) => {
    const box = plot.getBoundingClientRect();
    pointer = (event.clientX - box.left) / box.width;
    draw();
  };
  plot.onpointerleave = () => {
    pointer = undefined;
    draw();
  };
  return {
    element,
    /** @param {number[]} times @param {Series[]} series */
    update(times, series) {
      data = { times, series };
      draw();
    },
  };
}

/** @param {number[]} values */
export function sparkline(values) {
  const top = Math.max(1, ...values);
  const points = values.map((value, at) => `${(100 * at) / Math.max(1, values.length - 1)},${19 - (18 * value) / top}`);
  const frame = { class: "sparkline", viewBox: "0 0 100 20", preserveAspectRatio: "none", "aria-hidden": "true" };
  return svg("svg", frame, svg("polyline", { points: points.join(" ") }));
}
