// The dialog that makes or changes a sensor.

import { $, h, show } from "../dom.js";
import { toast } from "../messages.js";
import { frameOf } from "./cameras.js";
import { dialogForm } from "./forms.js";
import { chosenRegion, setRegion } from "./region.js";
import { change } from "./site.js";

/** @import {Camera, Sensor, Site} from "./site.js" */

const form = dialogForm("sensor");

/** @type {{camera: string, sensor?: Sensor} | null} */
let editing = null;

const typedClasses = () => form.field("classes").value.split(",").map((name) => name.trim()).filter(Boolean);

/** Classes are asked for only if no pool is chosen, and "on" only where there are two. */
function fitFields() {
  const pool = form.field("pool").value;
  form.field("classes").required = !pool;
  $("sensor-classes").hidden = Boolean(pool);
  const known = pool === editing?.sensor?.pool ? editing.sensor.classes : [];
  const classes = pool ? known : typedClasses();
  const on = form.field("on");
  const chosen = on.value;
  $("sensor-on").hidden = classes.length !== 2;
  show(on, classes.length === 2 && classes.map((value) => h("option", { value }, value)));
  on.value = classes.includes(chosen) ? chosen : classes[0];
}

/**
 * @param {Site} site
 * @param {string[]} pools
 * @param {Camera} camera
 * @param {Sensor} [sensor]
 */
export function editSensor(site, pools, camera, sensor) {
  editing = { camera: camera.name, sensor };
  const name = form.field("name");
  show($("sensor-title"), sensor ? `Change ${sensor.name}` : `Add a sensor on ${camera.name}`);
  show(form.field("pool"), !sensor && h("option", { value: "" }, "A new pool, taught by my labels"), pools.map((value) => h("option", { value }, value)));
  name.value = sensor?.name ?? "";
  name.readOnly = Boolean(sensor);
  form.field("pool").value = sensor?.pool ?? "";
  form.field("hold").value = String(sensor?.hold ?? "");
  $("sensor-pool").hidden = !pools.length;
  setRegion(sensor?.region ?? null);
  fitFields();
  if (sensor?.on) form.field("on").value = sensor.on;
  form.open(async () => {
    if (!sensor && site.sensors.some((other) => other.name === name.value.trim())) throw new Error("A sensor has this name already.");
    const [pool, hold] = ["pool", "hold"].map((field) => form.field(field).value);
    const on = form.field("on").value || (pool === sensor?.pool && sensor.on); // a command can set it among more classes
    /** @type {{name: string, notes: string[]}} */
    const stored = await change("sensors", name.value.trim(), {
      camera: camera.name,
      region: chosenRegion(),
      ...(pool ? { pool } : { classes: typedClasses() }),
      ...(hold && { hold: Number(hold) }),
      ...(on && { on }),
    });
    toast([`${stored.name} is saved.`, ...stored.notes].join(" "), stored.notes.length ? "info" : "good");
  });
  drawEditor(site);
}

/** @param {Site} site */
export function drawEditor({ cameras }) {
  const camera = cameras.find(({ name }) => name === editing?.camera);
  const src = frameOf(camera);
  $("sensor-region").hidden = !camera?.width;
  show($("region-picture"), src && h("img", { src, alt: "The camera's picture", draggable: "false" }));
}

form.element.oninput = fitFields;
form.element.onreset = () => {
  editing = null;
  show($("region-picture"));
};
