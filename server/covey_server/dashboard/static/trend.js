// Labels, confidence and the unfamiliar share over time.

import { ofPool } from "./address.js";
import { call } from "./api.js";
import { chart, ticks } from "./chart.js";
import { $, empty, h, number, percent, prose, show } from "./dom.js";

const EVERY_MS = 5000;
const SPANS = { 1: "Hour", 6: "6 hours", 24: "Day" };

let hours = 1;
let latest = { due: 0 };

async function load() {
  const mine = (latest = { ...latest, due: Infinity });
  const found = await call(ofPool(`v1/admin/dashboard/trend?hours=${hours}`)).catch((error) => error);
  if (mine !== latest) return;
  latest = { found, due: performance.now() + EVERY_MS };
  drawTrend();
}

export function drawTrend() {
  if (performance.now() >= latest.due) load();
  const choose = (span) => () => {
    hours = span;
    load();
  };
  show($("spans"), Object.entries(SPANS).map(([span, title]) =>
    h("button.small", { onclick: choose(+span), "aria-pressed": String(+span === hours) }, title)));
  const { found } = latest;
  if (!found) show($("trend"), empty("Loading…"));
  else if (found instanceof Error) show($("trend"), empty(prose(`${found.message} Trying again.`)));
  else show($("trend"), trendView(found));
}

const sum = (values) => values.reduce((a, b) => a + b, 0);

function trendView({ start, step, labels, bins }) {
  const totals = bins.map(({ counts }) => sum(counts));
  if (!sum(totals)) return empty("Nothing was answered in this time.");
  const sure = bins.some(({ confidence }) => confidence != null);
  const whole = $("trend").clientWidth;
  const width = sure && whole >= 760 ? (whole - 24) / 2 : whole;
  const clock = (i) => new Date(1000 * (start + i * step)).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  const offset = 60 * new Date(1000 * start).getTimezoneOffset();
  const round = [...bins.keys()].filter((i) => Math.floor((start - offset) / step + i) % (width > 420 ? 10 : 15) === 0);
  const x = { range: [-0.5, bins.length - 0.5], ticks: round, format: clock };
  // Grey is for the rest.
  const series = [...labels.map((name, i) => [name, `c${i < 7 ? i : 8}`]), labels.length ? ["the rest", "c7"] : ["answers", "c0"]];
  const bars = bins.flatMap(({ counts }, at) => counts.map((n, i) => {
    const from = sum(counts.slice(0, i));
    return n && { at, from, to: from + n, style: series[i][1], text: `${clock(at)}, ${series[i][0]}: ${number(n)}` };
  })).filter(Boolean);
  const shares = [["confidence", "c1"], ["unfamiliar", "c2"]];
  const lines = shares.map(([field, style]) => ({
    style,
    points: bins.map((bin, at) => [at, bin[field]]),
    dots: (at, value) => `${clock(at)}, ${field}: ${percent(value)}`,
  }));
  const plot = (label, legend, parts) => h("div", h("h3", label), chart({ label, width, height: 150, x, lines: [], ...parts }),
    h("div.legend", legend.map(([name, style]) => h(`span.${style}`, name))));
  return h("div.plots",
    plot(step === 60 ? "Answers a minute" : `Answers in ${step / 60} minutes`, series.filter((_, i) => bins.some(({ counts }) => counts[i])),
      { bars, y: { ticks: ticks(0, Math.max(3, ...totals), 3), format: number } }),
    sure && plot("Mean confidence, and the unfamiliar share", shares, { lines, y: { ticks: [0, 0.5, 1], format: (v) => percent(v, 0) } }));
}

addEventListener("forget", () => {
  latest = { due: 0 };
  show($("trend"));
});
