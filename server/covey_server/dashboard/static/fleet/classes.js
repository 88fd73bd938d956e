// What the chosen pool takes and gives, with all its classes.

import { ofPool } from "../address.js";
import { call, redraw } from "../api.js";
import { $, h, show } from "../dom.js";

/** @type {{version?: string, names?: string[]}} */
let loaded = {};

/** @param {string} version */
async function load(version) {
  const mine = (loaded = /** @type {typeof loaded} */ ({ version }));
  try {
    mine.names = await call(ofPool("v1/dashboard/classes"));
    redraw();
  } catch {
    delete mine.version; // the next drawing asks again
  }
}

/** @param {{version: string}} pool */
export function drawClasses({ version }) {
  if (loaded.version !== version) load(version);
  const names = loaded.names ?? [];
  show($("class-list"), names.length > 0 && h("details",
    h("summary.quiet.small", names.length === 1 ? "Its one class" : `Its ${names.length.toLocaleString("en")} classes`),
    h("p.chips.scrolls", { tabindex: 0 }, names.map((name) => h("span.chip", name)))));
}

addEventListener("forget", () => {
  loaded = {};
  show($("class-list"));
});
