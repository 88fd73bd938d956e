// Each camera with its newest picture, and adding, changing and removing one.

import { act } from "../api.js";
import { pictureAt } from "../data/pictures.js";
import { $, empty, h, prose, show } from "../dom.js";
import { confirm, once } from "../messages.js";
import { withRegions } from "../regions.js";
import { dialogForm } from "./forms.js";
import { change } from "./site.js";

/** @import {Camera, Sensor, Site} from "./site.js" */

const FRAME_MS = 1500;

const form = dialogForm("camera");

/** @param {Camera | undefined} camera */
export const frameOf = (camera) =>
  camera?.online && camera.width ? pictureAt(`v1/admin/cameras/${encodeURIComponent(camera.name)}/snapshot`, FRAME_MS) : undefined;

/**
 * The camera's picture, with these sensors' regions on it.
 * @param {Camera | undefined} camera
 * @param {Sensor[]} sensors
 */
export function viewOf(camera, sensors) {
  const src = frameOf(camera);
  const regions = sensors.flatMap(({ name, region }) =>
    (region ? [{ label: name, left: region[0], top: region[1], right: region[2], bottom: region[3] }] : []));
  return src && h("div.frame", withRegions(h("img", { src, alt: `What ${camera?.name} sees` }), { regions }));
}

/**
 * A camera that gives no picture is stored all the same, and the dialog stays open to correct it.
 * @param {Camera[]} cameras
 * @param {Camera} [camera]
 */
export function editCamera(cameras, camera) {
  const name = form.field("name");
  show($("camera-title"), camera ? `Change ${camera.name}` : "Add a camera");
  name.value = camera?.name ?? "";
  name.readOnly = Boolean(camera);
  form.field("source").placeholder = camera?.source ?? "rtsp://user:password@192.168.1.20/stream";
  form.open(async () => {
    if (!camera && cameras.some((other) => other.name === name.value.trim())) throw new Error("A camera has this name already.");
    /** @type {Camera} */
    const stored = await change("cameras", name.value.trim(), { source: form.field("source").value.trim() });
    name.readOnly = true;
    if (stored.problem) throw new Error(`${stored.problem} The camera is stored all the same.`);
  });
}

/** @param {Camera} camera */
function removeCamera({ name }) {
  confirm(`Remove ${name}`, () => ["warn", "covey stops watching it, and forgets its address."], null,
    () => act(`Remove camera ${name}`, () => change("cameras", name).then(() => [`${name} was removed.`])));
}

/**
 * @param {Site} site
 * @param {(camera: Camera) => void} addSensor
 */
export function camerasView(site, addSensor) {
  /** @param {Camera} camera */
  const card = (camera) => h("li.device", { "data-key": camera.name },
    h("div.spread", h("strong", camera.name), camera.online ? h("span.pill.good", "online") : h("span.pill.bad", "offline")),
    h("div", viewOf(camera, site.sensors.filter((sensor) => sensor.camera === camera.name))),
    h("p.quiet.small", camera.source, Boolean(camera.width) && ` · ${camera.width}×${camera.height}`),
    h("p.bad.small", camera.problem && prose(camera.problem)),
    h("div.last.actions",
      h("button.small.primary", { onclick: once(() => addSensor(camera)) }, "Add a sensor"),
      h("button.small", { onclick: once(() => editCamera(site.cameras, camera)), "aria-label": `Change the camera ${camera.name}` }, "Change"),
      h("button.small", { onclick: once(() => removeCamera(camera)), "aria-label": `Remove the camera ${camera.name}` }, "Remove")));
  return site.cameras.length ? h("ul.cards", site.cameras.map(card)) : empty("Start here: add a camera, and its picture appears.");
}
