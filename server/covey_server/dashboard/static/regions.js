// Drawing a summary's regions over the picture that it is about.

import { h, percent } from "./dom.js";

const COLOURS = 6;

/** A label keeps its colour from picture to picture, whatever figure follows it. */
const colour = (label) => [...label.replace(/ \S+$/, "")].reduce((sum, c) => (7 * sum + c.codePointAt(0)) % 997, 0) % COLOURS;

/** The <img> with the summary's regions on it; or the <img> alone, if such summaries have none. */
export function withRegions(img, { regions }) {
  if (!regions) return img;
  const drawn = regions.toReversed().map(({ label, left, top, right, bottom }) =>
    h(`g.c${colour(label)}`,
      h("rect", { x: percent(left, 2), y: percent(top, 2), width: percent(right - left, 2), height: percent(bottom - top, 2) }),
      h("text", { x: percent(left, 2), y: percent(top, 2), dx: 4, dy: 13 }, label)));
  return h("span.regions", img, h("svg", { role: "img", "aria-label": regions.map(({ label }) => label).join(", ") || "Nothing found" }, drawn));
}

/** Each member's own regions, side by side; nothing if there are none to draw. */
export function votesOn(src, votes) {
  const drawn = votes.filter(({ summary }) => src && summary.regions);
  return drawn.length > 0 && h("div.gallery", drawn.map(({ member, summary }) =>
    h("figure", withRegions(h("img", { src, alt: "" }), summary), h("figcaption.small.quiet", member))));
}
