// Each method's curve, and previewing and applying a reselection.

import { working } from "./actions.js";
import { ofPool } from "./address.js";
import { act, call, expectation, isRunning, refresh, SHIPPING_SECONDS } from "./api.js";
import { chart, ticks } from "./chart.js";
import { $, count, empty, h, number, percent, prose, show } from "./dom.js";

/** The task's measure, with the ways to write it. */
export const written = (measure) => ({
  ...measure,
  exact: measure.share ? (v) => percent(v, 2) : (v) => number(v, 4),
  axis: measure.share ? (v) => `${+(100 * v).toFixed(2)}%` : number,
});

let loaded = { key: null };
let preview = null;
let highlighted = null;
let formShows = null;

export const bestAlone = ({ higher_is_better }) => {
  const firsts = Object.values(loaded.curves ?? {}).map((curve) => curve[0]);
  return firsts.length ? Math[higher_is_better ? "max" : "min"](...firsts) : null;
};

async function load(key) {
  const mine = (loaded = { key });
  try {
    mine.curves = await call(ofPool("v1/dashboard/curves"), { seconds: 600 });
  } catch (error) {
    mine.error = error.message;
    setTimeout(() => (mine.key = null), 3000);
  }
  refresh();
}

export function drawChoice(state) {
  const { pool } = state;
  const measure = written(pool.measure);
  if (loaded.key !== pool.curves) load(pool.curves);
  show($("choose-title"), `${measure.title} against k`);
  show($("choose-note"), pool.scored && `on validation data${measure.caveat && `, ${measure.caveat}`}`);
  fillForm(state);
  show($("promise"), state.ensemble?.precision && prose(state.ensemble.precision.text));
  if (!state.admin || preview?.basis !== basis(state)) preview = null;
  show($("preview"), preview && previewBox(measure, state));
  if (pool.untaught) show($("curves"), empty("It has no members until it has labels. Give some under Review."));
  else if (!pool.scored) show($("curves"), empty(prose("The pool has no scores. Run `covey pool score POOL DATA`, then reselect.")));
  else if (!loaded.curves) show($("curves"), empty(prose(loaded.error ?? "Running each method on the pool's scores…")));
  else show($("curves"), curvesView(measure, state));
}

function curvesView(measure, { ensemble, policy }) {
  const curves = Object.entries(loaded.curves).map(([method, values], i) => ({ method, values, colour: `c${i % 9}` }));
  const front = highlighted ?? preview?.method ?? policy.method;
  const marks = [[ensemble, "serving"], [preview, "preview"]]
    .filter(([choice]) => choice?.[measure.field] != null)
    .map(([choice, style]) => ({
      style,
      point: [choice.members.length, choice[measure.field]],
      text: `${style} ${measure.exact(choice[measure.field])}`,
    }));
  const sizes = curves[0].values.map((_, i) => i + 1);
  const values = [...curves.flatMap((c) => c.values), ...marks.map((m) => m.point[1])].filter((v) => v != null);
  const width = $("curves").clientWidth;
  const stride = Math.ceil(sizes.length / Math.max(width / 44, 1));
  const lines = curves
    .map(({ method, values, colour }) => ({
      front: method === front,
      style: `${colour}.${method === front ? "front" : "back"}`,
      points: values.map((value, i) => [i + 1, value]).filter(([, value]) => value != null),
      dots: method === front && ((k, value) => `${method}, k = ${k}: ${measure.exact(value)}`),
    }))
    .sort((a, b) => a.front - b.front);
  const highlight = (method) => () => {
    highlighted = method;
    refresh();
  };
  return [
    h("div.legend.marks", marks.map(({ style, text }) => h(`span.mark.${style}`, text))),
    chart({
      label: `${measure.title} against the number of members. The table below has the values.`,
      width, height: 236, lines, marks,
      x: { range: [0.8, sizes.length + 0.2], ticks: sizes.filter((k) => (k - 1) % stride === 0), format: (k) => (k === 1 ? "k = 1" : k) },
      y: { ticks: ticks(Math.min(...values), Math.max(...values), 6), format: measure.axis },
    }),
    h("div.legend", curves.map(({ method, colour }) =>
      h(`button.${colour}`, { "aria-pressed": String(method === front), onclick: highlight(method) }, method))),
    h("details", h("summary.quiet.small", "As a table"),
      h("div.scrolls", { tabindex: 0 }, h("table",
        h("tr", h("th", { scope: "col" }, "k"), curves.map((c) => h("th", { scope: "col" }, c.method))),
        sizes.map((k) => h("tr", h("th", { scope: "row" }, k),
          curves.map((c) => h("td", c.values[k - 1] == null ? "–" : measure.exact(c.values[k - 1])))))))),
  ];
}

/** The form follows the policy when that changes, and is otherwise the admin's to edit. */
function fillForm({ pool, policy }) {
  const key = JSON.stringify([pool.version, policy]);
  if (key === formShows) return;
  formShows = key;
  const { method, k } = $("policy").elements;
  const sizes = ["auto", ...Array.from({ length: pool.members }, (_, i) => i + 1)];
  show(method, pool.methods.map((name) => h("option", name)));
  show(k, sizes.map((size) => h("option", size)));
  method.value = policy.method;
  k.value = policy.k;
  $("policy").elements.precision.value = policy.precision ? +(100 * policy.precision).toFixed(6) : "";
  $("precision").hidden = !pool.promises;
}

/** A preview stands only while the policy and the form are what it was made from. */
function basis({ pool, policy }) {
  const { method, k, precision } = $("policy").elements;
  return JSON.stringify([pool.version, policy, method.value, k.value, precision.value]);
}

function previewBox(measure, state) {
  const { ensemble } = state;
  const devices = working(state.devices).length;
  const { change, members, warnings } = preview;
  const [after, before] = [preview[measure.field], ensemble?.[measure.field]];
  const serving = ensemble?.members.map((member) => member.name) ?? [];
  const toShip = members.filter((member) => !member.ready).length;
  const apply = () => act("apply", async () => {
    const served = await call(ofPool("v1/admin/reselect"), { json: { ...change, ...expectation(state) }, seconds: SHIPPING_SECONDS, lasting: true });
    if (preview?.change === change) preview = null;
    if (state.pool.curves === loaded.key) $("policy").elements.method.focus();
    const short = served.degraded ? `, but only ${served.members.length} of ${served.k} members have a device` : "";
    return [`Applied as generation ${served.generation}${short}.`, short ? "warn" : "good"];
  });
  return h("div.proposal",
    h("div",
      h("p.chips", members.map(({ name }) => h(serving.includes(name) ? "span.chip" : "ins.chip", name))),
      h("p.small",
        after != null && [`${measure.title} `, h("strong", measure.exact(after)), before != null && ` (now ${measure.exact(before)})`, ". "],
        toShip ? `${count(toShip, "member")} to ship.` : "Every member is loaded already."),
      members.length > devices && h("p.small.warn",
        `It needs ${members.length} devices and has ${devices}, so answers would be degraded.`),
      preview.precision && h("p.small", prose(preview.precision.text)),
      warnings.map((text) => h("p.small.warn", prose(text)))),
    h("button.primary", { onclick: apply, "aria-busy": isRunning("apply") }, isRunning("apply") ? "Applying…" : "Apply"));
}

export function setUpChoice(stateNow) {
  $("policy").onchange = () => {
    preview = null;
    show($("preview"));
    refresh();
  };
  $("policy").onsubmit = (event) => {
    event.preventDefault();
    const { method, k, precision } = event.target.elements;
    const change = { method: method.value, k: k.value === "auto" ? "auto" : Number(k.value), precision: +(precision.value / 100).toFixed(8) };
    const madeFrom = basis(stateNow());
    act("preview", async () => {
      preview = { ...(await call(ofPool("v1/admin/preview"), { json: change, seconds: 600 })), change, basis: madeFrom };
      highlighted = null;
    });
  };
  addEventListener("forget", () => {
    [loaded, preview, highlighted, formShows] = [{ key: null }, null, null, null];
    for (const id of ["curves", "preview", "promise"]) show($(id));
  });
}
