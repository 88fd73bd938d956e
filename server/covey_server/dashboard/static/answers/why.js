// Why this answer: the pool's own samples that are most like the input.

import { ofPool } from "../address.js";
import { call } from "../api.js";
import { h, show } from "../dom.js";
import { notice } from "../messages.js";
import { sampleCard } from "../review/samples.js";

/** @import {Sample} from "../review/samples.js" */

/**
 * Only the admin's answers have `similar`, and it is null if no voter gives features.
 * @param {{similar?: Sample[] | null}} answer
 */
export function whyView({ similar }) {
  if (!similar) return similar === null && h("p.quiet.small", "These members give no features, so covey cannot tell which samples are like this one.");
  const cards = h("ul.changed", { tabindex: 0 });
  const fill = async () => {
    const classes = await call(ofPool("v1/dashboard/classes")).catch(() => []);
    if (!cards.childElementCount) cards.append(...similar.map((sample) => sampleCard(sample, [], classes)));
  };
  const labels = [...new Set(similar.map(({ label }) => label))];
  return h("details.why", { "data-key": String(performance.now()) },
    h("summary.small", { onclick: fill }, "Why this answer? ", h("span.quiet", `The samples most like it are labelled ${labels.join(", ")}.`)), cards);
}

/**
 * For a kept answer, whose input is asked about again to find them.
 * @param {string} id
 */
export function askWhy(id) {
  const place = h("div", { "data-key": id });
  const ask = async () => {
    try {
      const body = await call(ofPool(`v1/admin/history/${id}/input`), { blob: true });
      show(place, whyView(await call(ofPool("v1/predict?explain=true&keep=false"), { method: "POST", body })));
      place.querySelector("summary")?.click();
    } catch (error) {
      show(place, notice("bad", /** @type {Error} */ (error).message));
    }
  };
  place.append(h("button.small", { onclick: ask }, "Why this answer?"));
  return place;
}
