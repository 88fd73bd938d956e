// How a retrained model compares with the one before it, in a sentence and in pictures.

import { cached } from "../data/cached.js";
import { h } from "../dom.js";
import { rowView } from "../previews.js";

/**
 * @typedef {object} Example  An input whose answer changes.
 * @property {string} label
 * @property {string} old
 * @property {string} new
 * @property {string} input  The hash by which the coordinator finds it.
 */

/** @type {Record<string, string>} */
const HEADLINES = {
  better: "The new model does better than the old one.",
  worse: "The new model does clearly worse than the old one.",
  same: "The new model and the old one do about as well.",
  cannot_tell: "These labels are too few to tell which model does better.",
};

const FRESH_SECONDS = 600;

/**
 * An old result makes room for the queue below it.
 * @param {import("../dom.js").Part} view
 * @param {number} age  In seconds.
 */
export const foldedIfOld = (view, age) =>
  (age < FRESH_SECONDS ? view : h("details", h("summary.quiet.small", "How it compared with the model before"), view));

/** @param {{verdict: string}} comparison */
export const headline = ({ verdict }) => h("p", h("strong", HEADLINES[verdict]));

/** @type {(key: string) => Record<string, {thumbnail?: string, fields?: Record<string, unknown>}> | undefined} */
const inputsOf = cached("v1/admin/dashboard/examples");

/**
 * @param {Example[]} examples
 * @param {boolean} exact  Whether an answer is right just if it equals the label.
 */
export function changedAnswers(examples, exact) {
  if (!examples.length) return null;
  const inputs = inputsOf(examples.map(({ input }) => input).join());
  /** @type {(name: string, answer: string, label: string) => HTMLElement} */
  const line = (name, answer, label) => h("p.small", h("span.quiet", `${name} `),
    exact ? h(answer === label ? "span.good" : "span.bad", `${answer} ${answer === label ? "✓" : "✗"}`) : answer);
  /** @param {Example} example */
  const card = (example) => {
    const { thumbnail, fields } = inputs?.[example.input] ?? {};
    return h("li",
      thumbnail && h("img", { src: `data:image/png;base64,${thumbnail}`, alt: `Labelled ${example.label}` }),
      fields && rowView(fields),
      h("p.small", h("span.quiet", "Label "), h("strong", example.label)),
      line("Before", example.old, example.label),
      line("After", example.new, example.label));
  };
  return [h("h3.quiet", "Changed answers, the worst first"), h("ul.changed", { tabindex: 0 }, examples.map(card))];
}
