// Retraining: its button, its progress, and how the new model compares with the old.

import { rollBack } from "./actions.js";
import { ofPool } from "./address.js";
import { act, call, isRunning, signedOut } from "./api.js";
import { $, ago, count, h, number, percent, prose, show } from "./dom.js";
import { inTurn } from "./labels.js";
import { closeToast, confirm, once } from "./messages.js";
import { changedAnswers, foldedIfOld, headline } from "./review/comparison.js";

const STEPS = { fitting: "Learning from the labels", comparing: "Comparing it with the model that serves", shipping: "Sending it to the devices" };
const VERDICTS = { better: ["good", "better"], worse: ["bad", "clearly worse"], same: ["info", "about the same"], cannot_tell: ["warn", "cannot tell"] };

function start(force) {
  closeToast();
  const [path, signal] = [ofPool("v1/admin/retrain"), signedOut()];
  act("retrain", () => inTurn(async () => {
    await call(path, { json: { force }, signal });
  }));
}

export function drawRetraining(state, unlabelled) {
  const job = state.retraining;
  const busy = isRunning("retrain") || Boolean(STEPS[job?.state]);
  show($("retrain-button"), h("button.primary", { onclick: once(() => busy || unlabelled || start(false)), "aria-busy": busy, "aria-disabled": unlabelled && "true" },
    busy ? "Retraining…" : "Retrain"));
  show($("retrain-note"), job ? `on ${count(job.labels, "label")}, ${ago(state.time - job.started)}`
    : unlabelled ? "Label some answers first." : ["Learn from the labels. ", h("span.aside", "Answers go on, and a clearly worse model is refused.")]);
  show($("retraining"), isRunning("retrain") ? progress({ state: "fitting" }) : job && [
    STEPS[job.state] ? progress(job) : outcome(job, state, busy),
    job.comparison?.count > 0 && foldedIfOld(comparisonView(job.comparison), state.time - job.started),
    job.notes.filter((text) => text !== job.advice).map((text) => h("p.small.quiet", prose(text))),
  ]);
}

function progress({ state }) {
  const [at, steps] = [Object.keys(STEPS).indexOf(state) + 1, Object.keys(STEPS).length];
  return [h("p", `Step ${at} of ${steps}: ${STEPS[state]}…`), h("progress.info", { max: steps, value: at - 0.5, "aria-label": STEPS[state] })];
}

function outcome(job, state, busy) {
  const said = (tone, text, action) => h(`div.notice.${tone}`, h("span", prose(text)), !busy && action);
  const effect = () => ["bad", "covey retrains on the labels as they are now, and serves the result even if it is clearly worse. Roll back undoes that."];
  const force = () => confirm("Serve it anyway", effect, state, () => start(true));
  switch (job.state) {
    case "refused":
      return said("bad", "The new model was refused, and nothing was changed.", h("button", { onclick: once(force) }, "Serve it anyway"));
    case "failed":
      return said("bad", job.error);
    case "compared":
      return said("info", "This was a dry run: nothing was changed.");
    case "stored":
      return said("info", "The new model was stored, to serve once devices had loaded it.");
    default: {
      if (job.ensemble.pool !== state.pool.version) return said("info", "The retrained model has since been rolled back or replaced.");
      const undoable = state.rollback && state.rollback.pool !== state.pool.version;
      return said(job.comparison?.verdict === "worse" ? "warn" : "good", "The retrained model serves.",
        undoable && h("button", { onclick: once(() => rollBack(state)), "aria-busy": isRunning("rollback") }, "Roll back"));
    }
  }
}

function comparisonView(found) {
  const [tone, word] = VERDICTS[found.verdict];
  const pill = h(`span.pill.${tone}`, word);
  if (found.old == null) return h("p", pill, " ", found.text);
  const share = found.measure === "accuracy";
  const value = share ? percent : (v) => number(v, 4);
  const change = (v) => `${v < 0 ? "−" : "+"}${share ? Math.abs(100 * v).toFixed(v && Math.abs(v) < 0.001 ? 2 : 1) : number(Math.abs(v))}`;
  const fact = (name, text, note) => h("div", h("h3.quiet", name), h("p.value", text), h("p.quiet.small", note));
  return [
    headline(found),
    h("div.facts",
      fact(share ? "Accuracy" : `The ${found.measure}; less is better`, `${value(found.old)} → ${value(found.new)}`,
        `on ${count(found.count, "label")} that neither was fitted on`),
      fact(share ? "Change, in points" : "Change", [change(found.new - found.old), " ", pill], `95% interval ${change(found.low)} to ${change(found.high)}`),
      fact("Answers that change", number(found.changed), `${found.better} better, ${found.worse} worse`)),
    changedAnswers(found.examples, share),
  ];
}
