// One kept answer in full: its input, and each member's vote.

import { answerView } from "./answer.js";
import { askWhy } from "./answers/why.js";
import { $, empty, h, show } from "./dom.js";
import { notice } from "./messages.js";
import { fetchPart, rowView, stopPlaying } from "./previews.js";
import { soundView } from "./sound.js";

let showing = new AbortController();

export function when(time) {
  const date = new Date(1000 * time);
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  return date.toLocaleString([], date.toDateString() === new Date().toDateString() ? clock : { month: "short", day: "numeric", ...clock });
}

export async function showDetails(item, input) {
  forgetDetails();
  stopPlaying();
  const { signal } = showing;
  const part = (name) => fetchPart(item.id, name, { signal, blob: true });
  const picture = async (name) => {
    const file = await part(name);
    if (!/^image\/(jpeg|png|gif|bmp)$/.test(file.type)) throw new Error("A browser may not draw this format, or not upright.");
    const src = URL.createObjectURL(file);
    signal.addEventListener("abort", () => URL.revokeObjectURL(src));
    await h("img", { src }).decode();
    return src;
  };
  show($("details-title"), `Answer ${item.id}`);
  show($("details"), empty("Loading…"));
  $("details-dialog").showModal();
  let src, row, sound, problem;
  try {
    if (input.fields.length) row = await fetchPart(item.id, "input", { signal });
    else if (input.timed) [sound, src] = await Promise.all([part("playable"), picture("thumbnail")]);
    else src = await picture("input").catch(() => picture("thumbnail?side=960")); // a browser cannot draw every format
  } catch (error) {
    problem = error.message;
  }
  if (signal.aborted) return;
  const windows = item.answer.windows?.filter(({ summary }) => summary) ?? [];
  show($("details"),
    h("p.quiet.small", `${new Date(1000 * item.time).toLocaleString()} · pool ${item.pool.slice(0, 8)}`),
    problem && notice("bad", problem),
    row && rowView(row),
    answerView(item.answer, src, item.other ? "none of these" : item.label),
    sound && soundView({ windows }, sound, signal),
    item.answer.votes.length > 0 && item.answer.novelty != null && askWhy(item.id));
}

export function forgetDetails() {
  showing.abort();
  showing = new AbortController();
  for (const id of ["details-title", "details"]) show($(id));
}

$("details-dialog").onclose = () => $("details-dialog").open || forgetDetails();
