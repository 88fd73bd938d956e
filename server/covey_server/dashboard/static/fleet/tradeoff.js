// What the fleet buys: each member's quality against its time, beside the ensemble's, and the share
// of inputs that each stage of a cascade settles.

import { chart, ticks } from "../chart.js";
import { written } from "../choose.js";
import { cached } from "../data/cached.js";
import { empty, h, number, percent } from "../dom.js";

/**
 * @typedef {object} Ensemble
 * @property {{name: string}[]} members
 * @property {{member: string, settles: number}[] | null} stages  In the order of asking.
 * @property {{members_ms: Record<string, number>, measured: string[], ensemble_ms: number}} times
 *
 * @typedef {object} State
 * @property {{version: string, scored: boolean, measure: import("../choose.js").Measure}} pool
 * @property {(Ensemble & Record<string, unknown>) | null} ensemble
 */

const COLOURS = 7; // the next is grey, for the members that do not serve

/** @type {(version: string) => Record<string, number> | undefined} */
const qualitiesOf = cached("v1/dashboard/members");

/** @param {number} time */
const ms = (time) => `${number(time)} ms`;

/** @param {NonNullable<Ensemble["stages"]>} stages */
function stagesView(stages) {
  const starts = stages.map((_, i) => stages.slice(0, i).reduce((sum, { settles }) => sum + settles, 0));
  return h("div.stages",
    h("h3", "Where inputs stop"),
    h("svg", { "aria-hidden": true }, stages.map(({ settles }, i) =>
      h(`rect.c${i % COLOURS}`, { x: percent(starts[i]), width: percent(settles), height: "100%" }))),
    h("div.legend", stages.map(({ member, settles }, i) => h(`span.c${i % COLOURS}`, `${percent(settles)} at ${member}`))));
}

/**
 * @param {State} state
 * @param {number} room  The width for the chart and its table, in pixels.
 */
export function tradeoffView({ pool, ensemble }, room) {
  if (!pool.scored) return empty("The pool has no scores.");
  const qualities = qualitiesOf(pool.version);
  const measure = written(pool.measure);
  const quality = ensemble?.[measure.field];
  if (!ensemble || !qualities || typeof quality !== "number") return empty("This shows once an ensemble serves.");

  const { members_ms: times, measured, ensemble_ms: time } = ensemble.times;
  const serving = ensemble.stages?.map(({ member }) => member) ?? ensemble.members.map(({ name }) => name);
  const members = Object.keys(qualities).filter((name) => Object.hasOwn(times, name)).sort((a, b) => times[a] - times[b]);
  /** @param {string} name */
  const colour = (name) => `c${serving.includes(name) ? serving.indexOf(name) % COLOURS : COLOURS}`;
  const width = room >= 760 ? (room - 24) / 2 : room; // as .plots lays them out
  const values = [quality, ...members.map((name) => qualities[name])];
  const across = ticks(0, Math.max(time, ...members.map((name) => times[name])), width > 420 ? 6 : 3);

  const plot = chart({
    label: `${measure.title} against time. The table has the values.`,
    width,
    height: 220,
    x: { range: [0, 1.04 * across[across.length - 1]], ticks: across, format: ms },
    y: { ticks: ticks(Math.min(...values), Math.max(...values), 5), format: measure.axis },
    lines: members.map((name) => ({ points: [[times[name], qualities[name]]], style: colour(name), dots: () => name })),
    marks: [{ point: [time, quality], style: "serving" }],
  });
  /** @type {(name: import("../dom.js").Part, value: number, time: string) => HTMLElement} */
  const row = (name, value, time) => h("tr", h("th", { scope: "row" }, h("div.legend", name)), h("td", measure.exact(value)), h("td", time));
  return h("div.plots",
    h("div", plot),
    h("div",
      h("div.scrolls", { tabindex: 0 }, h("table",
        h("tr", ["Member", measure.title, "Time an input"].map((title) => h("th", { scope: "col" }, title))),
        row(h("strong.whole", ensemble.stages ? "The cascade" : "The ensemble"), quality, ms(time)),
        members.map((name) => row(h(`span.${colour(name)}`, name), qualities[name], `${measured.includes(name) ? "" : "about "}${ms(times[name])}`)))),
      ensemble.stages && stagesView(ensemble.stages)));
}
