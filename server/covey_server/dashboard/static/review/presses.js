// Telling what the admin meant by a press: a tap from a double click, and Enter from a stray focus.

// A double click's second press follows its first release sooner than this.
const DOUBLE_CLICK_MS = 180;

let lastClick = -Infinity;
let doubled = false;
let tabbed = false;

addEventListener("pointerdown", (event) => {
  doubled = event.pointerType === "mouse" && event.timeStamp - lastClick < DOUBLE_CLICK_MS;
  tabbed = false;
}, true);
addEventListener("click", (event) => (lastClick = event.timeStamp), true);
addEventListener("keydown", (event) => (tabbed ||= event.key === "Tab"), true);
for (const name of ["close", "moved", "forget"]) addEventListener(name, () => (tabbed = false), true);

/**
 * A handler that takes every tap, however quick, but a mouse's double click only once.
 * @param {() => unknown} handler
 * @returns {(event: MouseEvent) => unknown}
 */
export const everyTap = (handler) => (event) => (doubled && event.detail > 1) || handler();

/** Whether the admin moved the focus with Tab. If not, a click or a dialog merely left it there. */
export const focusIsChosen = () => tabbed;
