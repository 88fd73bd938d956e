// What draining a device would do, by the coordinator's own planner, which knows each one's memory.

import { call, redraw } from "../api.js";

/** @typedef {[import("../messages.js").Tone, string]} Verdict */
/** @typedef {{text: string, stops: boolean}} Effect  On one pool. */

/**
 * @param {Verdict} counted  What the number of devices alone implies.
 * @param {Effect[]} effects
 * @returns {Verdict}
 */
function worstOf([tone, text], effects) {
  if (tone === "bad" || !effects.length) return [tone, text];
  const texts = effects.map((effect) => effect.text);
  if (effects.some(({ stops }) => stops)) return ["bad", texts.join(" ")];
  return ["warn", (tone === "warn" ? [text, ...texts] : texts).join(" ")];
}

/**
 * A function from the counted verdict to the whole one. It promises nothing until the planner replies.
 * @param {{id: string}} device
 * @returns {(counted: Verdict) => Verdict}
 */
export function foreseeDrain({ id }) {
  /** @type {Effect[] | undefined} */
  let effects;
  call(`v1/admin/dashboard/without?device=${encodeURIComponent(id)}`)
    .then((reply) => ((effects = reply), redraw()), () => {}); // the verdict then stays open
  return (counted) => {
    if (effects) return worstOf(counted, effects);
    return counted[0] === "good" ? ["info", "It is not yet known whether the other devices can take its work."] : counted;
  };
}
