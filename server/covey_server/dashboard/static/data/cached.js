// Asking the coordinator for something once, and again only when it has changed.

import { ofPool } from "../address.js";
import { call, redraw } from "../api.js";

const RETRY_MS = 3000;

/**
 * A function that gives the route's reply for the chosen pool, and asks anew when its `key` changes.
 * It gives nothing until the reply comes, and then the page is drawn again.
 * @template Reply
 * @param {string} path
 * @returns {(key: string) => Reply | undefined}
 */
export function cached(path) {
  /** @type {{key?: string, reply?: Reply}} */
  let latest = {};
  addEventListener("forget", () => (latest = {}));
  return (key) => {
    if (latest.key !== key) {
      const mine = (latest = /** @type {typeof latest} */ ({ key }));
      call(ofPool(path), { seconds: 600 }).then(
        (reply) => ((mine.reply = reply), redraw()),
        () => setTimeout(() => delete mine.key, RETRY_MS));
    }
    return latest.reply;
  };
}
