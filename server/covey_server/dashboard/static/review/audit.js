// The training labels that the pool's own scores most doubt, to be corrected or confirmed.

import { ofPool } from "../address.js";
import { call } from "../api.js";
import { $, count, empty, h, prose } from "../dom.js";
import { sampleCard } from "./samples.js";

/** @typedef {import("./samples.js").Sample & {likely: string, twin: string | null}} Suspect */

const PAGE = 12;

const audit = /** @type {HTMLDetailsElement} */ ($("audit"));
let asking = new AbortController();

/** @type {(suspect: Suspect, classes: string[]) => HTMLElement} */
function card(suspect, classes) {
  const { label, likely, twin } = suspect;
  const why = twin ? `The same input, as ${twin}, has another label.` : `The scores say ${likely}.`;
  // Where labels are not classes, "likely" is an estimate, and no label to give.
  return sampleCard(suspect, classes.includes(likely) ? [likely, label] : [], classes, why);
}

async function load() {
  asking.abort();
  const { signal } = (asking = new AbortController());
  const place = $("suspects");
  place.replaceChildren(...(audit.open ? [empty("Looking…")] : []));
  if (!audit.open) return;
  try {
    /** @type {[{suspects: Suspect[], waiting: number}, string[]]} */
    const [{ suspects, waiting }, classes] = await Promise.all([
      call(ofPool(`v1/admin/review/suspects?limit=${PAGE}`), { signal, seconds: 600 }),
      call(ofPool("v1/dashboard/classes"), { signal }),
    ]);
    place.replaceChildren(...(waiting ? [
      h("p.quiet.small", `${count(waiting, "label")} to check, the most doubtful first. Retrain afterwards.`),
      h("ul.tiles", suspects.map((suspect) => card(suspect, classes))),
      h("p", waiting > suspects.length && h("button.small", { onclick: load }, "Replace those that are done")),
    ] : [empty("No label is left that the scores doubt.")]));
  } catch (error) {
    if (!signal.aborted) place.replaceChildren(empty(prose(/** @type {Error} */ (error).message)));
  }
}

audit.ontoggle = load;

export function forgetAudit() {
  audit.open = false;
  load();
}
