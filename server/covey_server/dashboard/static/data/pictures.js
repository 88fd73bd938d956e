// Pictures that need the token, so that an <img> cannot fetch them itself.

import { call, redraw } from "../api.js";

const AT_ONCE = 2; // a browser has six connections, and polls and labels need theirs
const MOST_HELD = 400;
const RETRY_MS = 5000;

/** By path. @type {Map<string, {src?: string, due: number}>} */
const held = new Map();
let loading = 0;

/** @param {string} path */
function drop(path) {
  URL.revokeObjectURL(held.get(path)?.src ?? "");
  held.delete(path);
}

/**
 * @param {string} path
 * @param {number} lifetime
 */
async function load(path, lifetime) {
  const mine = { ...held.get(path), due: Infinity };
  held.set(path, mine);
  loading += 1;
  const reply = await call(path, { blob: true, seconds: 20 }).catch((error) => error);
  loading -= 1;
  if (held.get(path) !== mine) return;
  const old = mine.src ?? "";
  mine.src = reply instanceof Blob ? URL.createObjectURL(reply) : undefined;
  mine.due = performance.now() + (mine.src || reply.status === 404 ? lifetime : Math.min(lifetime, RETRY_MS));
  if (held.size > MOST_HELD) drop([...held.keys()][0]);
  redraw();
  URL.revokeObjectURL(old);
}

/**
 * The picture's address, or nothing yet: the page is drawn again when it comes.
 * @param {string} path
 * @param {number} lifetime  The milliseconds after which it is fetched again.
 */
export function pictureAt(path, lifetime = Infinity) {
  const known = held.get(path);
  if (performance.now() >= (known?.due ?? 0) && loading < AT_ONCE) load(path, lifetime);
  return known?.src;
}

addEventListener("forget", () => [...held.keys()].forEach(drop));
