// An input that lasts: playing it, and what each of its windows holds.

import { h, number } from "./dom.js";

/** Successive windows with one answer share a button, which plays from their start. `signal` frees the bytes. */
export function soundView({ windows }, bytes, signal) {
  if (!windows) return null;
  const runs = [];
  for (const { start, end, summary } of windows) {
    const title = [summary.title, ...summary.flags].join(", ");
    const last = runs.at(-1);
    if (last?.title === title && start <= last.end) last.end = end;
    else runs.push({ title, start, end });
  }
  const playing = URL.createObjectURL(new Blob([bytes]));
  signal.addEventListener("abort", () => URL.revokeObjectURL(playing));
  const play = (start) => ({ target }) => {
    const audio = target.closest(".sound").querySelector("audio");
    audio.currentTime = start;
    audio.play().catch(() => {}); // the player itself shows that it lacks the format
  };
  return h("div.sound",
    h("audio", { src: playing, controls: "", "aria-label": "What was sent" }),
    windows.length > 1 && h("p.chips", runs.map(({ title, start, end }) =>
      h("button.small", { onclick: play(start) }, `${number(start)} to ${number(end)} s: ${title}`))));
}
