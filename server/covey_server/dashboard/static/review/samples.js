// A pool's own samples as cards, on which one tap corrects or confirms the label.

import { ofPool } from "../address.js";
import { call } from "../api.js";
import { h, show } from "../dom.js";
import { rowView } from "../previews.js";
import { watch } from "./unsaved.js";

/**
 * @typedef {object} Sample
 * @property {string} sample  Its id.
 * @property {string | null} file
 * @property {string} label
 */

/** @typedef {{thumbnail?: string, fields?: Record<string, unknown>}} Look */

/**
 * The card updates itself, so put it on the page once, and not through `show` at each drawing.
 * @param {Sample} sample
 * @param {string[]} likely  The labels that get a button.
 * @param {string[]} classes  All the others are in a list. None, if labels cannot be changed here.
 * @param {string} [note]
 */
export function sampleCard({ sample, file, label }, likely, classes, note = "") {
  const path = ofPool(`v1/admin/samples/${sample}`);
  const [face, outcome] = [h("div.face"), h("p.small", { role: "status" })];
  call(path).then(
    (/** @type {Look} */ { thumbnail, fields }) =>
      show(face, thumbnail && h("img", { src: `data:image/png;base64,${thumbnail}`, alt: `Labelled ${label}` }), fields && rowView(fields)),
    (error) => show(face, h("p.small.quiet", error.message)));

  /** @param {string} name */
  const give = (name) => watch(call(path, { method: "PUT", json: { label: name }, lasting: true })).then(
    () => {
      show(outcome, h("span.good", name === label ? `Confirmed as ${name}.` : `Corrected to ${name}. Retrain to learn it.`));
      dispatchEvent(new Event("labelled"));
    },
    (error) => show(outcome, h("span.bad", `Not saved. ${error.message}`)));

  const others = /** @type {HTMLSelectElement} */ (h("select.small", { "aria-label": "Its true class" },
    h("option", { value: "" }, "Correct to…"), classes.map((value) => h("option", { value }, value))));
  others.onchange = () => others.value && give(others.value);
  return h("li.device", { "data-key": sample }, face,
    h("p", h("strong", label)),
    h("p.quiet.small", file),
    h("p.warn.small", note),
    classes.length > 0 && h("div.last.actions",
      likely.map((name) => h("button.small", { onclick: () => give(name) }, name === label ? `Keep ${name}` : `It is ${name}`)),
      others),
    outcome);
}
