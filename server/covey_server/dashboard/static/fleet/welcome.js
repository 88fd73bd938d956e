// What to do next, while the coordinator serves no pool.

import { h, prose } from "../dom.js";

/** @param {{devices: unknown[]}} fleet */
export const welcomeView = ({ devices }) => [
  h("h2", "No pool is served yet"),
  h("ol.steps",
    h("li", devices.length ? "A device has joined. Add more whenever you like." : "Add a device, below. It is what runs the models."),
    h("li", prose("Train a pool on a folder with one folder of pictures for each class: `covey train photos --out pool`")),
    h("li", prose("Send it here: `covey deploy pool`"))),
];
