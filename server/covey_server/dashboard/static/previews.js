// Kept inputs for the tiles. They need the token, so an <img> cannot fetch them itself.

import { ofPool } from "./address.js";
import { call, redraw } from "./api.js";
import { h } from "./dom.js";
import { toast } from "./messages.js";

const AT_ONCE = 3; // a browser has six connections, and polls and labels need theirs
const RETRY_MS = 3000;

let previews = new Map();
let wanted = new AbortController();
let loading = 0;
let player = null;

export const fetchPart = (id, part, options) => call(ofPool(`v1/admin/history/${id}/${part}`), options);

/** {src}, {row} or {error}; or nothing yet, and then the page is drawn again when it comes. */
export function previewOf({ id }, input) {
  const known = previews.get(id);
  if ((!known || performance.now() > known.retry) && loading < AT_ONCE) load(id, input.fields.length > 0);
  return known ?? {};
}

async function load(id, isRow) {
  const { signal } = wanted;
  previews.set(id, {});
  loading += 1;
  const found = await fetchPart(id, isRow ? "input" : "thumbnail", { signal, blob: !isRow }).catch((error) => error);
  loading -= 1;
  if (signal.aborted) return redraw();
  if (found instanceof Error) previews.set(id, { error: found.message, retry: found.status % 500 >= 400 ? Infinity : performance.now() + RETRY_MS });
  else previews.set(id, isRow ? { row: found } : { src: URL.createObjectURL(found) });
  redraw();
}

export const rowView = (row) => h("dl.row", Object.entries(row).map(([name, value]) =>
  [h("dt", { title: name }, name), h("dd", typeof value === "number" ? String(+value.toPrecision(7)) : String(value ?? "–"))]));

export const isPlaying = ({ id }) => player?.id === id;

export function stopPlaying() {
  player?.audio.pause();
  URL.revokeObjectURL(player?.audio.src);
  player = null;
}

/** Or stop, if this is what plays. */
export async function play(item) {
  const again = isPlaying(item);
  stopPlaying();
  const mine = (player = again ? null : { id: item.id, audio: new Audio() });
  redraw();
  if (!mine) return;
  try {
    const sound = await fetchPart(item.id, "playable", { blob: true });
    if (mine !== player) return;
    mine.audio.src = URL.createObjectURL(sound);
    mine.audio.onended = () => mine === player && play(item);
    await mine.audio.play();
  } catch (error) {
    if (mine !== player) return;
    play(item);
    toast(`It could not be played. ${error.message}`, "bad");
  }
}

export function forgetPreviews() {
  wanted.abort();
  wanted = new AbortController();
  for (const { src } of previews.values()) URL.revokeObjectURL(src);
  previews = new Map();
  stopPlaying();
}
