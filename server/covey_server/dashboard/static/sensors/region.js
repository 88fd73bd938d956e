// Choosing a region: by dragging over the camera's picture, or by typing its four edges.

import { $, h, percent, show } from "../dom.js";

/** @import {Region} from "./site.js" */

const SMALLEST = 0.02; // a shorter drag is a slip of the finger

const area = $("region-area");
const edges = [...$("region-edges").querySelectorAll("input")];

/** Null for the whole picture. @returns {Region | null} */
export function chosenRegion() {
  const [left, top, right, bottom] = edges.map(({ value }) => +(Number(value) / 100).toFixed(6));
  return left === 0 && top === 0 && right === 1 && bottom === 1 ? null : [left, top, right, bottom];
}

/** @param {Region | null} region */
export function setRegion(region) {
  (region ?? [0, 0, 1, 1]).forEach((share, i) => (edges[i].value = String(+(100 * share).toFixed(4))));
  drawRegion();
}

function drawRegion() {
  const [left, top, right, bottom] = chosenRegion() ?? [0, 0, 1, 1];
  const size = { width: percent(Math.max(right - left, 0)), height: percent(Math.max(bottom - top, 0)) };
  show($("region-drawn"), h("svg", { "aria-hidden": true }, h("rect", { x: percent(left), y: percent(top), ...size })));
}

/** @param {PointerEvent} event */
function pointOf({ clientX, clientY }) {
  const { left, top, width, height } = area.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height].map((share) => +Math.min(Math.max(share, 0), 1).toFixed(3));
}

/** @param {PointerEvent} press */
area.onpointerdown = (press) => {
  const [x0, y0] = pointOf(press);
  const before = chosenRegion();
  area.setPointerCapture(press.pointerId);
  area.onpointermove = (move) => {
    const [x1, y1] = pointOf(move);
    const tiny = Math.min(Math.abs(x1 - x0), Math.abs(y1 - y0)) < SMALLEST;
    setRegion(tiny ? before : [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)]);
  };
};
area.onlostpointercapture = () => (area.onpointermove = null);
$("region-edges").oninput = drawRegion;
