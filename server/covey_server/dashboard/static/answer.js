// An answer, with each member's vote beside the ensemble's.

import { h, percent } from "./dom.js";
import { votesOn, withRegions } from "./regions.js";

const figures = ({ title, figure, regions }) => JSON.stringify([title, figure, regions?.map(({ label }) => label)]);

export function answerView(answer, picture, truth) {
  const whole = answer.summary;
  const ends = whole.axis ?? [...answer.votes, answer].flatMap(({ summary }) => summary.bar ?? []);
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const row = ({ title, bar, figure }, who, style) => {
    const [from, to] = (bar ?? []).map((v) => (v - low) / (high - low || 1));
    return h(`tr.${style}`, h("th", { scope: "row" }, who), h("td", title),
      bar && h("td.bar", h("svg", { "aria-hidden": true }, h("rect.track", { width: "100%", height: 8, rx: 4 }),
        h("rect", { x: percent(from), width: percent(to - from), height: 8, rx: 4 }))),
      Boolean(figure) && h("td.share", figure));
  };
  // A kept answer has neither its devices nor who agreed.
  const agrees = (vote) => vote.agrees ?? vote.summary.claim === whole.claim;
  const tone = whole.claim == null ? "info" : truth === whole.claim ? "good" : "bad";
  return [
    h("div.verdict", picture && withRegions(h("img", { src: picture, alt: "What was sent" }), whole),
      h("div",
        h("p.value", whole.title),
        h("p.quiet.small", whole.note),
        h("p.chips",
          truth != null && h(`span.pill.${tone}`, `labelled ${truth}`),
          whole.flags.map((flag) => h("span.pill.warn", flag))))),
    answer.votes.length > 0 && h("table.votes", { "aria-label": "Votes" },
      answer.votes.map((vote) => row(vote.summary, [vote.member, vote.device && h("span.quiet", ` on ${vote.device}`)], agrees(vote) ? "agrees" : "differs")),
      answer.missing.map(({ member, reason }) => h("tr", h("th", { scope: "row" }, member), h("td.bad", { colspan: 3 }, reason))),
      row(whole, ["Ensemble", h("span.quiet", ` of generation ${answer.generation}`)], "whole")),
    answer.votes.length === 1 && figures(whole) !== figures(answer.votes[0].summary) && h("p.quiet.small",
      "The member's figures are its raw output. The ensemble's are calibrated on the pool's labelled samples, to match how often such answers are right."),
    votesOn(picture, answer.votes),
  ];
}
