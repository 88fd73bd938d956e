// The cameras, sensors, events and outputs as last seen, and changing them.

import { call, redraw } from "../api.js";

/** Left, top, right and bottom, as shares of the picture. @typedef {[number, number, number, number]} Region */

/**
 * @typedef {object} Camera
 * @property {string} name
 * @property {string} source  Without its password.
 * @property {boolean} online
 * @property {string | null} problem
 * @property {number | null} width  Null for a microphone, and before the first frame.
 * @property {number | null} height
 *
 * @typedef {object} Sensor
 * @property {string} name
 * @property {string | null} state  Null while it is unavailable.
 * @property {number | null} since
 * @property {number | null} confidence
 * @property {string | null} problem
 * @property {string} camera
 * @property {Region | null} region
 * @property {string | null} pool
 * @property {number} hold
 * @property {string | null} on
 * @property {string[]} classes
 * @property {string[] | null} [objects]  The labels that it follows, if it follows objects.
 * @property {number | null} [count]  Of those that are there.
 * @property {number | null} [total]
 * @property {string | null} [last_name]
 *
 * @typedef {object} SensorEvent
 * @property {string} sensor
 * @property {number} time
 * @property {string} type
 * @property {string} [state]
 * @property {string} [label]
 * @property {string | null} [name]
 * @property {string | null} [pool]
 * @property {string | null} [id]  Of its frame, in the pool's history.
 *
 * @typedef {{kind: string, url: string, problem: string | null, fixed: boolean}} Output
 * @typedef {{cameras: Camera[], sensors: Sensor[], events: SensorEvent[], more: boolean, outputs: Output[]}} Site
 */

const EVERY_MS = 1000;
export const MOST_EVENTS = 240;

/** Which events are wanted. */
export const timeline = { sensor: "", limit: 12 };

/** @type {{site?: Site, problem?: string, due: number}} */
let latest = { due: 0 };

/** @param {boolean} admin */
async function load(admin) {
  const mine = (latest = { ...latest, due: Infinity });
  const query = new URLSearchParams({ limit: String(timeline.limit), ...(timeline.sensor && { sensor: timeline.sensor }) });
  try {
    const [sensors, page, cameras, outputs] = await Promise.all([
      call("v1/sensors"),
      call(`v1/events?${query}`),
      admin ? call("v1/admin/cameras") : [],
      admin ? call("v1/admin/outputs") : [],
    ]);
    Object.assign(mine, { site: { sensors, cameras, outputs, events: page.items, more: Boolean(page.next) }, problem: undefined });
  } catch (error) {
    mine.problem = /** @type {Error} */ (error).message;
    timeline.sensor = ""; // in case it was removed
  }
  mine.due = performance.now() + EVERY_MS / 2; // the page is drawn each second, and asks then
  if (mine === latest) redraw();
}

/** @param {boolean} admin */
export function siteNow(admin) {
  if (performance.now() >= latest.due) load(admin);
  return latest;
}

export function reload() {
  latest = { ...latest, due: 0 };
  redraw();
}

/**
 * Put a camera, sensor or output in place or, with no settings, remove it.
 * @template Reply
 * @param {"cameras" | "sensors" | "outputs"} kind
 * @param {string} name
 * @param {object} [settings]
 * @returns {Promise<Reply>}
 */
export async function change(kind, name, settings) {
  // These would change the address, and so never reach the coordinator's own check.
  if (/\/|^\.*$/.test(name)) throw new Error("A name may hold letters, digits and _, and inside it spaces, dots and hyphens.");
  return call(`v1/admin/${kind}/${encodeURIComponent(name)}`, { method: settings ? "PUT" : "DELETE", json: settings, lasting: true }).finally(reload);
}

addEventListener("forget", () => (latest = { due: 0 }));
