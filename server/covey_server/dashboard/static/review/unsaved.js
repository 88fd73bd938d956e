// Labels that did not reach the coordinator. They are held, counted and offered again, whichever
// pool or view is chosen, and the browser asks before the page is left with any.

import { redraw, signedIn } from "../api.js";
import { count, h } from "../dom.js";

/** @typedef {{cause: string, retry: () => unknown}} Failed */

/** By the answer's id. @type {Map<string, Failed>} */
export const failed = new Map();

let underWay = 0;

/**
 * Count a request as unsaved until it ends.
 * @template T
 * @param {Promise<T>} request
 */
export function watch(request) {
  underWay += 1;
  return request.finally(() => (underWay -= 1));
}

function retryAll() {
  const all = [...failed.values()];
  failed.clear();
  for (const { retry } of all) retry();
  redraw();
}

function discard() {
  failed.clear();
  redraw();
}

export function unsavedView() {
  const latest = [...failed.values()].at(-1);
  if (!latest) return null;
  const cause = signedIn() ? latest.cause : "Sign in to try again.";
  return h("div.notice.bad.unsaved",
    h("span", `${count(failed.size, "label")} ${failed.size === 1 ? "is" : "are"} not saved. ${cause}`),
    h("span.buttons",
      h("button", { onclick: discard }, "Discard"),
      signedIn() && h("button.primary", { onclick: retryAll }, "Retry")));
}

addEventListener("beforeunload", (event) => {
  if (underWay || failed.size) event.preventDefault();
});
