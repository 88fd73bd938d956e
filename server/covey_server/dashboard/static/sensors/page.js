// The view Sensors: each sensor's state, then the timeline, the cameras and the outputs.

import { link } from "../address.js";
import { act } from "../api.js";
import { when } from "../details.js";
import { $, empty, h, percent, prose, show } from "../dom.js";
import { confirm, notice, once } from "../messages.js";
import { camerasView, editCamera, viewOf } from "./cameras.js";
import { drawEditor, editSensor } from "./editor.js";
import { outputsView } from "./outputs.js";
import { change, siteNow } from "./site.js";
import { timelineTools, timelineView } from "./timeline.js";

/** @import {Sensor, Site} from "./site.js" */
/** @typedef {{admin: boolean, devices: unknown[], pools: {name: string, untaught: boolean, learning: boolean}[]}} Fleet */

/** @param {Sensor} sensor */
function removeSensor({ name }) {
  confirm(`Remove ${name}`, () => ["warn", "It goes from Home Assistant too. Its pool and its labels stay."], null,
    () => act(`Remove sensor ${name}`, () => change("sensors", name).then(() => [`${name} was removed.`])));
}

/** @type {(sensor: Sensor, site: Site, fleet: Fleet) => HTMLElement} */
function sensorCard(sensor, site, { admin, pools }) {
  const { name, state, since, confidence, problem, pool } = sensor;
  const camera = site.cameras.find((each) => each.name === sensor.camera);
  const { untaught, learning } = pools.find((each) => each.name === pool) ?? {};
  const edit = () => camera && editSensor(site, pools.map((each) => each.name), camera, sensor);
  const pill = state != null ? h("span.pill.good", "live") : untaught ? h("span.pill.info", learning ? "learning" : "needs labels") : h("span.pill.warn", "unavailable");
  return h("li.device", { "data-key": name },
    h("div.spread", h("strong", name), pill),
    h("div", viewOf(camera, [sensor])),
    h("p.value", state != null && (sensor.objects ? `${sensor.count} here` : state)),
    h("p.small", sensor.objects && [`${sensor.objects.join(", ")} on ${sensor.camera}`, `${sensor.total} in all`, sensor.last_name && `last: ${sensor.last_name}`].filter(Boolean).join(" · ")),
    h("p.quiet.small", state != null && [since && `since ${when(since)}`, confidence != null && `confidence ${percent(confidence, 0)}`].filter(Boolean).join(" · ")),
    h(untaught ? "p.quiet.small" : "p.warn.small", problem && prose(camera?.problem ?? problem)),
    admin && h("div.last.actions",
      pool && h(untaught ? "a.button.primary" : "a.button", link({ pool, view: "review" }), "Label frames"),
      !sensor.objects && h("button.small", { onclick: once(edit), "aria-label": `Change the sensor ${name}` }, "Change"),
      h("button.small", { onclick: once(() => removeSensor(sensor)), "aria-label": `Remove the sensor ${name}` }, "Remove")));
}

/** @param {Fleet} fleet */
export function drawSensors(fleet) {
  const { admin, devices, pools } = fleet;
  const { site, problem } = siteNow(admin);
  show($("sensor-notices"),
    problem && notice("bad", problem),
    !admin && notice("info", "Sign in with the admin token to add cameras and see their pictures."),
    Boolean(site?.sensors.length) && !devices.length && notice("warn", "No device runs the models. Add one under Fleet, or start `covey serve` with `--agent`."));
  $("add-camera").onclick = once(() => editCamera(site?.cameras ?? []));
  if (!site) return;
  // The first run begins with the cameras, since nothing else can be done yet.
  for (const id of ["sensor-card", "timeline-card"]) $(id).hidden = admin && !site.sensors.length && !site.events.length;
  show($("sensor-list"), site.sensors.length ? h("ul.cards", site.sensors.map((sensor) => sensorCard(sensor, site, fleet))) : empty("There is no sensor."));
  show($("timeline-tools"), timelineTools(site));
  show($("timeline"), timelineView(site, admin));
  show($("cameras"), admin && camerasView(site, (camera) => editSensor(site, pools.map(({ name }) => name), camera)));
  show($("outputs"), admin && outputsView(site));
  drawEditor(site);
}

addEventListener("forget", () => {
  for (const id of ["sensor-notices", "sensor-list", "timeline-tools", "timeline", "cameras", "outputs"]) show($(id));
});
