// The chosen pool's classes.

import { cached } from "../data/cached.js";
import { h } from "../dom.js";

/** @type {(version: string) => string[] | undefined} */
const classesOf = cached("v1/dashboard/classes");

/** @param {{version: string}} pool */
export function classesView({ version }) {
  const names = classesOf(version) ?? [];
  return names.length > 0 && h("details",
    h("summary.quiet.small", names.length === 1 ? "Its one class" : `Its ${names.length.toLocaleString("en")} classes`),
    h("p.chips.scrolls", { tabindex: 0 }, names.map((name) => h("span.chip", name))));
}
