// How far a pool is with its first labels, and what would help next.

import { link } from "../address.js";
import { h, prose } from "../dom.js";

/**
 * @typedef {object} Teaching
 * @property {Record<string, number>} labels  By class.
 * @property {string[]} lacking  The classes with too few.
 * @property {string} advice
 * @property {string} state
 */

/** @type {Record<string, string>} */
const TONES = { taught: "good", failed: "bad" };

/** @param {Teaching | null | undefined} teaching */
export const teachingView = (teaching) => teaching && [
  h(`div.notice.${TONES[teaching.state] ?? "info"}`,
    h("span", teaching.lacking.length > 0 && teaching.state !== "taught" && "Tap the class that the outlined one shows. About a dozen labels make a good start. ",
      teaching.state === "taught" && "It has learnt from the labels. ", prose(teaching.advice), teaching.state === "taught" && [" ", h("a", link({ view: "sensors" }), "See the sensors.")])),
  h("p.chips", Object.entries(teaching.labels).map(([name, labels]) =>
    h(teaching.lacking.includes(name) ? "span.chip.warn" : "span.chip", `${name}: ${labels}`))),
];

/**
 * A camera goes on bringing frames, and the page does not move them under the admin's finger.
 * @param {number} unseen
 * @param {() => void} onclick
 */
export const newFrames = (unseen, onclick) => unseen > 0 && h("button.small.primary", { onclick }, `Show ${unseen} more`);
