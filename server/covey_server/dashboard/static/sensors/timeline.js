// The events, newest first, each with its frame and one tap to say what it really showed.

import { call } from "../api.js";
import { pictureAt } from "../data/pictures.js";
import { when } from "../details.js";
import { empty, h } from "../dom.js";
import { toast } from "../messages.js";
import { watch } from "../review/unsaved.js";
import { MOST_EVENTS, reload, timeline } from "./site.js";

/** @import {SensorEvent, Site} from "./site.js" */
/** @typedef {{label: string | null, other: boolean}} Label */

const MOST_BUTTONS = 6; // a pool of more classes is corrected in its history

/** By the frame's id; null until it is known, or if the history has dropped it. @type {Map<string, Label | null>} */
const labels = new Map();

/** @type {(event: SensorEvent, path: string) => string} */
const inPool = ({ pool }, path) => `v1/admin/pools/${encodeURIComponent(pool ?? "")}/${path}`;

/** @type {(event: SensorEvent, id: string) => Promise<void>} */
async function loadLabel(event, id) {
  labels.set(id, null);
  const item = await call(inPool(event, `history/${id}`)).catch(() => null);
  if (labels.has(id)) labels.set(id, item && { label: item.label, other: item.other });
}

/** A second tap takes the label back. @type {(event: SensorEvent, id: string, name: string) => Promise<void>} */
async function correct(event, id, name) {
  const was = labels.get(id);
  const label = was?.label === name ? null : name;
  try {
    await watch(call(inPool(event, "labels"), { json: [{ id, label, was }], lasting: true }));
    labels.set(id, { label, other: false });
    toast(label ? `Labelled ${label}. The next retraining learns it: Review shows whether one has begun by itself.` : "The label was taken back.");
  } catch (error) {
    labels.delete(id);
    toast(`The label was not saved. ${/** @type {Error} */ (error).message}`, "bad");
  }
  reload();
}

/** @type {(event: SensorEvent, site: Site, admin: boolean) => HTMLElement} */
function card(event, { sensors }, admin) {
  const { sensor, time, state, type } = event;
  const id = admin && event.pool ? event.id : null;
  const src = id && pictureAt(inPool(event, `history/${id}/thumbnail`));
  if (id && src && !labels.has(id)) loadLabel(event, id);
  const classes = sensors.find(({ name, pool }) => name === sensor && pool === event.pool)?.classes ?? [];
  const given = id && labels.get(id);
  return h("li.device", { "data-key": `${sensor} ${time} ${type}` },
    h("div", src && h("div.face", h("img", { src, alt: `What ${sensor} saw` }))),
    h("p.spread", h("strong", type === "state" ? state : `${event.name ?? event.label} ${type}`), h("time.quiet.small", { title: new Date(1000 * time).toLocaleString() }, when(time))),
    h("p.quiet.small", sensor),
    id && src && classes.length > 0 && classes.length <= MOST_BUTTONS && h("div.last.actions", { role: "group", "aria-label": "It really was" },
      classes.map((name) => h("button.small", { onclick: () => correct(event, id, name), "aria-pressed": String(Boolean(given) && labels.get(id)?.label === name) }, name))));
}

/** @param {Site} site */
export function timelineTools({ sensors, more }) {
  /** @type {(changes: Partial<typeof timeline>) => () => void} */
  const ask = (changes) => () => (Object.assign(timeline, changes), reload());
  return [
    sensors.length > 1 && ["", ...sensors.map(({ name }) => name)].map((sensor) =>
      h("button.small", { onclick: ask({ sensor }), "aria-pressed": String(sensor === timeline.sensor) }, sensor || "All")),
    more && timeline.limit < MOST_EVENTS && h("button.small", { onclick: ask({ limit: Math.min(2 * timeline.limit, MOST_EVENTS) }) }, "Show more"),
  ];
}

/** @type {(site: Site, admin: boolean) => HTMLElement} */
export const timelineView = (site, admin) => (site.events.length
  ? h("ul.tiles", site.events.map((event) => card(event, site, admin)))
  : empty("Each change of a sensor's state appears here."));

addEventListener("forget", () => labels.clear());
