// One line chart, drawn at the size that it is shown in.

import { h } from "./dom.js";

const MARGIN = { right: 14, top: 10, bottom: 24 };

/** Round values that span low to high in about `steps` steps. */
export function ticks(low, high, steps) {
  if (low === high) low -= Math.abs(high) / 10; // downwards, since no share is above 100%
  const rough = (high - low || 1) / steps;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((size) => size * power >= rough);
  const first = Math.floor(low / step + 1e-9);
  const length = Math.max(Math.ceil(high / step - 1e-9) - first, 1) + 1;
  return Array.from({ length }, (_, i) => (first + i) * step);
}

/**
 * `x` and `y` are {range, ticks, format}. A line is {points, style, area, dots}; a point is [x, y],
 * and a null y breaks the line. A mark is {point, style}: a ring, named outside the chart.
 * A bar is {at, from, to, style, text}, and is one unit of x wide.
 */
export function chart({ label, width, height, x, y, lines, marks = [], bars = [] }) {
  const left = Math.max(46, 10 + 6.5 * Math.max(...y.ticks.map((value) => y.format(value).length)));
  const right = Math.max(width, 120) - MARGIN.right;
  const bottom = height - MARGIN.bottom;
  const scale = ([low, high], from, to) => (v) => +(from + ((v - low) / (high - low || 1)) * (to - from)).toFixed(1);
  const toX = scale(x.range, left, right);
  const toY = scale([y.ticks[0], y.ticks.at(-1)], bottom, MARGIN.top);

  const line = ({ points, style, area, dots }) => {
    const known = points.filter(([, value]) => value != null);
    const d = points
      .map(([at, value], i) => (value == null ? "" : `${points[i - 1]?.[1] == null ? "M" : "L"}${toX(at)} ${toY(value)}h0`))
      .join("");
    return h(`g.${style}`,
      area && d && h("path.area", { d: `${d}V${bottom}H${toX(known[0][0])}Z` }),
      h("path.line", { d }),
      dots && known.map(([at, value]) => h("circle.dot", { cx: toX(at), cy: toY(value), r: 3 }, h("title", dots(at, value)))));
  };
  const mark = ({ point, style }) => h(`circle.ring.${style}`, { cx: toX(point[0]), cy: toY(point[1]), r: 7 });
  const bar = ({ at, from, to, style, text }) => h(`rect.stack.${style}`,
    { x: toX(at - 0.4), width: toX(at + 0.4) - toX(at - 0.4), y: toY(to), height: toY(from) - toY(to) }, h("title", text));
  return h("svg.chart", { viewBox: `0 0 ${right + MARGIN.right} ${height}`, height, role: "img", "aria-label": label },
    h("g", y.ticks.map((value) => [
      h("line.grid", { x1: left, x2: right, y1: toY(value), y2: toY(value) }),
      h("text", { x: left - 8, y: toY(value) + 4, "text-anchor": "end" }, y.format(value)),
    ])),
    h("g", x.ticks.map((value) => h("text", { x: toX(value), y: height - 5, "text-anchor": "middle" }, x.format(value)))),
    h("g", bars.map(bar)),
    h("g", lines.map(line)),
    h("g", marks.map(mark)));
}
