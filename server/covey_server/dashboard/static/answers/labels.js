// Moving the names of boxes apart, once the browser has drawn them and knows their sizes.

/** @typedef {{x: number, y: number, width: number, height: number}} Area */

// In lines of text from the top of its box. A name that fits in none of these is left out.
const ROWS = [0, -1, 1, 2, 3];

/** @type {(a: Area, b: Area) => boolean} */
const overlap = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

/**
 * A free place inside the picture for each name, the first having first choice.
 * @param {Area[]} names
 * @param {{width: number, height: number}} picture
 */
function arrange(names, picture) {
  /** @type {(Area | undefined)[]} */
  const placed = [];
  for (const { x, y, width, height } of names) {
    const left = Math.max(0, Math.min(x, picture.width - width - 2));
    const top = Math.max(0, Math.min(y, picture.height - height));
    const places = ROWS.map((row) => ({ x: left, y: top + row * (height + 1), width, height }));
    placed.push(places.find((place) => place.y >= 0 && place.y + height <= picture.height
      && !placed.some((other) => other && overlap(place, other))));
  }
  return placed;
}

export function spreadLabels() {
  // All are measured before any is moved, so that the page is laid out once.
  const pictures = [...document.querySelectorAll(".regions svg")].map((svg) => {
    const texts = [...svg.querySelectorAll("text")].reverse(); // the surest is drawn last
    return { texts, drawn: texts.map((text) => text.getBBox()), size: svg.getBoundingClientRect() };
  });
  for (const { texts, drawn, size } of pictures) {
    arrange(drawn, size).forEach((place, i) => {
      texts[i].setAttribute("visibility", place ? "visible" : "hidden");
      if (place) texts[i].setAttribute("transform", `translate(${place.x - drawn[i].x} ${place.y - drawn[i].y})`);
    });
  }
}

document.addEventListener("load", spreadLabels, true);
