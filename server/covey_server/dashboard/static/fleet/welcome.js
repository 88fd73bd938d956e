// What to do next, while the coordinator serves no pool.

import { link } from "../address.js";
import { h, prose } from "../dom.js";

/** @param {{devices: unknown[]}} fleet */
export const welcomeView = ({ devices }) => [
  h("h2", "No pool is served yet"),
  h("ul.steps",
    !devices.length && h("li", prose("Add a device, below, to run the models; or start `covey serve` with `--agent`.")),
    h("li", "With a camera, and no labels yet: ", h("a.button.primary", link({ view: "sensors" }), "Make a sensor")),
    h("li", prose("With a folder of pictures for each class: `covey train photos --out pool`, then `covey deploy pool`"))),
];
