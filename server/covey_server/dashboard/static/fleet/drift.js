// Saying so, on every view, when much of what a pool is asked is unlike what it was trained on.

import { link } from "../address.js";
import { h, percent } from "../dom.js";

/** @typedef {{name: string, drift: {answers: number, unfamiliar: number} | null}} Standing */

/** @param {{pools: Standing[], kept: unknown}} state */
export const driftView = ({ pools, kept }) => pools.map(({ name, drift }) => drift && h("div.notice.warn", { "data-key": name },
  h("span",
    `${percent(drift.unfamiliar / drift.answers, 0)} of the last ${drift.answers.toLocaleString("en")} inputs to ${name} were unfamiliar, `,
    "so its answers may be wrong. Has the camera moved, or the light changed? ",
    kept ? h("a", link({ pool: name, view: "review" }), "Label some, and retrain.") : "Train it on the new inputs too.")));
