// A page of kept answers, with a cursor and a selection.

import { link } from "./address.js";
import { redraw } from "./api.js";
import { showDetails, when } from "./details.js";
import { $, h } from "./dom.js";
import { once } from "./messages.js";
import { forgetPreviews, isPlaying, play, previewOf, rowView } from "./previews.js";
import { withRegions } from "./regions.js";
import { failed } from "./review/unsaved.js";

const MOST_COUNTED = 10_000; // by the coordinator

/** `cursor` and `selected` are ids. While `frozen`, another page is on its way. */
export const board = { items: [], cursor: null, selected: new Set(), frozen: false };

/** By id: the labels that are on their way, and those that did not arrive. */
export const saving = new Map();
export const unsaved = new Set();

export const labelOf = (item) => saving.get(item.id) ?? { label: item.label, other: item.other };
export const isOpen = (item) => labelOf(item).label === null && !labelOf(item).other;

export const current = () => board.items.find(({ id }) => id === board.cursor);

/** What a key or a button acts on: the selection, or else the tile at the cursor. */
export const targets = () => (board.frozen ? [] : board.items.filter(({ id }) => (board.selected.size ? board.selected.has(id) : id === board.cursor)));

export function lay(items, cursor = null) {
  forgetPreviews();
  unsaved.clear();
  Object.assign(board, { items, cursor, selected: new Set(), frozen: false });
}

/** Someone who is typing labels keeps the field. */
export function moveTo(item) {
  board.cursor = item?.id ?? null;
  redraw();
  const tile = $("tiles").querySelector(".at");
  if (!document.activeElement.matches("input:not([type=checkbox]), select")) tile?.focus({ preventScroll: true });
  tile?.scrollIntoView({ block: "nearest" });
}

/** Make these the targets again. Any that have left the page come back. */
export function returnTo(items) {
  board.items = [...items.filter(({ id }) => !board.items.some((item) => item.id === id)), ...board.items];
  board.selected = new Set(items.length > 1 ? items.map(({ id }) => id) : []);
  moveTo(items[0]);
}

export function toggle(item) {
  if (!board.selected.delete(item.id)) board.selected.add(item.id);
  moveTo(item);
}

function selectUpTo(item) {
  const [from, to] = [current() ?? item, item].map((end) => board.items.indexOf(end)).sort((a, b) => a - b);
  for (const { id } of board.items.slice(from, to + 1)) board.selected.add(id);
  moveTo(item);
}

export function select(items) {
  board.selected = new Set(items.map(({ id }) => id));
  redraw();
}

export function step(across, down, extend) {
  const tiles = [...$("tiles").querySelectorAll(".tile")];
  const columns = tiles.filter((tile) => tile.offsetTop === tiles[0].offsetTop).length;
  const item = board.items[current() ? board.items.indexOf(current()) + across + down * columns : 0];
  if (item) (extend ? selectUpTo : moveTo)(item);
}

export const tilesView = (pool) => h("ul.tiles", { "aria-busy": board.frozen && "true" }, board.items.map((item) => tile(item, pool)));

function tile(item, { input, teachable }) {
  const { id, similar, answer: { summary } } = item;
  const { src, row, error } = previewOf(item, input);
  const [at, selected] = [id === board.cursor, board.selected.has(id)];
  const tabindex = at || (!board.cursor && item === board.items[0]) ? 0 : -1;
  const onclick = (event) => {
    if (event.target.closest("a, button") || event.detail > 1) return;
    if (event.shiftKey) selectUpTo(item);
    else (board.selected.size || event.ctrlKey || event.metaKey ? toggle : moveTo)(item);
  };
  const classes = [at && "at", selected && "selected", !isOpen(item) && "labelled"].filter(Boolean);
  return h(["li.tile", ...classes].join("."), { "data-key": id, tabindex, onclick },
    h(input.fields.length ? "div.face.fields" : "div.face",
      src && withRegions(h("img", { src, alt: `The ${input.noun}` }), summary),
      row && rowView(row),
      error && h("p.small.quiet", error)),
    h("button.tick", { role: "checkbox", "aria-checked": String(selected), "aria-label": "Select", tabindex: -1, onclick: once(() => toggle(item)) }),
    h("p.given", verdict(item)),
    item.answer.votes.length > 0 && h("p.spread", h(item.right === false ? "strong.wrong" : "strong", summary.title), h("span.quiet.small", summary.figure)),
    !summary.figure && h("p.quiet.small", summary.note),
    h("p.chips", summary.flags.map((flag) => h("span.pill.warn", flag)),
      item.random && teachable && h("span.pill.quiet", { title: "Drawn at random: its label counts towards the live accuracy." }, "random"),
      similar > 0 && h("a.chip", link({ view: "history", like: id }), { tabindex }, `${similar}${similar < MOST_COUNTED ? "" : "+"} alike`)),
    h("p.last",
      h("time.quiet.small", when(item.time)),
      input.timed && h("button.small", { tabindex, onclick: once(() => play(item)) }, isPlaying(item) ? "Stop" : "Play"),
      h("button.small", { tabindex, onclick: () => showDetails(item, input) }, "View")));
}

function verdict(item) {
  const { label, other } = labelOf(item);
  const text = other ? "none of these" : label;
  if (saving.has(item.id)) return h("span.pill.quiet.saving", text === null ? "taking back…" : `${text}…`);
  return [text !== null && h(`span.pill.${item.right ? "good" : "info"}`, text), (unsaved.has(item.id) || failed.has(item.id)) && h("span.pill.bad", "not saved")];
}
