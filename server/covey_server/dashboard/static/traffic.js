// Request rate and latency, from the differences between the coordinator's running totals.

import { chart, ticks } from "./chart.js";
import { $, h, number, show } from "./dom.js";

const SHOWN_SECONDS = 60;
const WINDOW_SECONDS = 5;

let totals = [];
let points = [];

addEventListener("forget", () => ([totals, points] = [[], []]));

/** Interpolates within a bucket, as Prometheus does. The counts are cumulative. */
export function quantile(share, bounds, counts) {
  const rank = share * counts.at(-1);
  if (!rank) return null;
  const i = counts.findIndex((count) => count >= rank);
  if (i === bounds.length) return bounds.at(-1);
  const [low, before] = i ? [bounds[i - 1], counts[i - 1]] : [0, 0];
  return low + ((bounds[i] - low) * (rank - before)) / (counts[i] - before);
}

/** Note the totals, and return the figures of the last few seconds, if there are any yet. */
export function measure({ time, traffic }) {
  const last = totals.at(-1);
  // Totals fall when the coordinator restarts, and a hidden tab leaves a gap.
  if (last && (traffic.requests < last.requests || Math.abs(time - last.time) > SHOWN_SECONDS / 4)) {
    totals = [];
    points = [];
  }
  totals.push({ time, ...traffic });
  while (totals[1]?.time <= time - WINDOW_SECONDS) totals.shift();
  const [first] = totals;
  if (time - first.time < 0.5) return null;
  const counts = traffic.buckets.map((count, i) => count - first.buckets[i]);
  points = points.filter((point) => point.time > time - SHOWN_SECONDS);
  points.push({
    time,
    rate: (traffic.requests - first.requests) / (time - first.time),
    failed: (traffic.failed - first.failed) / (time - first.time),
    median: quantile(0.5, traffic.bounds_ms, counts),
    slow: quantile(0.95, traffic.bounds_ms, counts),
  });
  return points.at(-1);
}

export function drawTraffic(state) {
  const plot = (label, series) => {
    const lines = series.map(([field, , style]) => ({
      style,
      area: field === "rate",
      points: points.map((point) => [point.time - state.time, field === "failed" ? point.failed || null : point[field]]),
    }));
    const highest = Math.max(1, ...lines.flatMap((line) => line.points.map(([, value]) => value)));
    return [
      h("div.legend", h("h3", label), series.map(([, name, style]) => h(`span.${style}`, name))),
      chart({
        label, lines, width: $("traffic").clientWidth, height: 116,
        x: { range: [-SHOWN_SECONDS, 0], ticks: [-60, -45, -30, -15, 0], format: (s) => (s ? `−${-s} s` : "now") },
        y: { ticks: ticks(0, highest, 3), format: number },
      }),
    ];
  };
  show($("traffic"),
    plot("Requests a second", [["rate", "all", "c0"], ["failed", "failed", "c-bad"]]),
    plot("Latency, ms", [["median", "median", "c1"], ["slow", "95th percentile", "c2"]]));
}
