// Asking about one picture or row, and showing each member's vote beside the ensemble's.

import { call } from "./api.js";
import { $, empty, h, percent, prose, show } from "./dom.js";

let shownFor = null;
let columns = null;
let asked = 0;
let dropped = null;

export function drawAsk({ pool, admin }) {
  const key = `${pool.version} ${admin}`;
  if (key === shownFor) return;
  shownFor = key;
  asked += 1;
  $("answer").removeAttribute("aria-busy");
  columns = pool.input.fields.length ? pool.input.fields : null;
  $("file").accept = pool.input.accept;
  $("drop").hidden = Boolean(columns);
  $("row").hidden = !columns;
  $("cells").replaceChildren(...(columns ?? []).map(({ name, categories }) => h("label", name, categories
    ? h("select", categories.map((value) => h("option", { value }, value)))
    : h("input", { inputmode: "decimal", required: "" }))));
  show($("answer"), empty("Each member's vote appears here, beside the ensemble's."));
  show($("samples"), pool.scored && !admin && h("p.quiet.small", "Sign in to pick from the pool's own samples."));
  if (admin) loadSamples(key);
}

async function loadSamples(key) {
  const view = await call("v1/admin/dashboard/samples").then(
    (samples) => h("div.samples", samples.map(sampleButton)),
    (error) => h("p.bad.small", prose(error.message)));
  if (key === shownFor) show($("samples"), view);
}

function sampleButton({ truth, fields: row, file, thumbnail }, index) {
  if (row) {
    const onclick = () => {
      fields().forEach((field, i) => (field.value = row[columns[i].name]));
      askRow(truth);
    };
    return h("button.small", { onclick }, `Sample ${index + 1}`);
  }
  const src = `data:image/png;base64,${thumbnail}`;
  const onclick = () => ask({ method: "POST", body: Uint8Array.from(atob(file), (c) => c.charCodeAt(0)) }, src, truth);
  return h("button.sample", { onclick, title: truth }, h("img", { src, alt: `Sample: ${truth}` }));
}

const fields = () => [...$("cells").querySelectorAll("input, select")];

function askRow(truth) {
  ask({ json: Object.fromEntries(fields().map((field, i) => [columns[i].name, field.value])) }, null, truth);
}

async function askFile(file) {
  if (!file || columns || !shownFor) return;
  URL.revokeObjectURL(dropped);
  const src = (dropped = URL.createObjectURL(file));
  // The coordinator reads formats that the browser cannot draw.
  const drawable = await h("img", { src }).decode().then(() => src, () => null);
  ask({ method: "POST", body: file }, drawable);
}

async function ask(request, picture, truth) {
  const mine = (asked += 1);
  $("answer").setAttribute("aria-busy", true);
  const view = await call("v1/predict?explain=true&top=3&mode=all&summary=true", request).then(
    (answer) => answerView(answer, picture, truth),
    (error) => h("p.notice.bad", h("span", prose(error.message))));
  if (mine !== asked) return;
  $("answer").removeAttribute("aria-busy");
  show($("answer"), view);
}

function answerView(answer, picture, truth) {
  const whole = answer.summary;
  const ends = whole.axis ?? [...answer.votes, answer].flatMap(({ summary }) => summary.bar ?? []);
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const row = ({ title, bar, figure }, who, style) => {
    const [from, to] = (bar ?? []).map((v) => (v - low) / (high - low || 1));
    return h(`tr.${style}`, h("th", { scope: "row" }, who), h("td", title),
      bar && h("td.bar", h("svg", { "aria-hidden": true }, h("rect.track", { width: "100%", height: 8, rx: 4 }),
        h("rect", { x: percent(from), width: percent(to - from), height: 8, rx: 4 }))),
      figure && h("td.share", figure));
  };
  const tone = whole.claim == null ? "info" : truth === whole.claim ? "good" : "bad";
  return [
    h("div.verdict", picture && h("img", { src: picture, alt: "What was sent" }),
      h("div",
        h("p.value", whole.title),
        h("p.quiet.small", whole.note),
        h("p.chips",
          truth != null && h(`span.pill.${tone}`, `labelled ${truth}`),
          whole.flags.map((flag) => h("span.pill.warn", flag))))),
    h("table.votes", { "aria-label": "Votes" },
      answer.votes.map((vote) => row(vote.summary, [vote.member, h("span.quiet", ` on ${vote.device}`)], vote.agrees ? "agrees" : "differs")),
      answer.missing.map(({ member, reason }) => h("tr", h("th", { scope: "row" }, member), h("td.bad", { colspan: 3 }, reason))),
      row(whole, "Ensemble", "whole")),
  ];
}

export function setUpAsk() {
  $("file").onchange = ({ target }) => {
    askFile(target.files[0]);
    target.value = "";
  };
  $("row").onsubmit = (event) => {
    event.preventDefault();
    askRow();
  };
  addEventListener("paste", (event) => askFile(event.clipboardData.files[0]));
  // Anywhere on the page: a near miss would otherwise replace the dashboard with the picture.
  for (const name of ["dragover", "dragleave", "drop"]) {
    addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      $("drop").classList.toggle("over", name === "dragover");
      if (name === "drop") askFile(event.dataTransfer.files[0]);
    });
  }
}
