// The bar of labels under the tiles, and the keys that do the same.

import { place } from "./address.js";
import { showDetails } from "./details.js";
import { $, count, h, show } from "./dom.js";
import { canUndo, give, undo } from "./labels.js";
import { confirm, once } from "./messages.js";
import { play } from "./previews.js";
import { everyTap, focusIsChosen } from "./review/presses.js";
import { board, current, isOpen, moveTo, returnTo, select, step, targets, toggle } from "./tiles.js";

const KEYS = [..."1234567890abcdefghijklmnoqrstwyz"]; // p, u, v and x have other work
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let state = null;
let classes = null; // none, if a label is typed; null until that is known
let keyed = [];

const claim = (answer) => answer.summary.claim;
const as = (label) => () => ({ label, other: false });
const pick = (label) => give(as(label), true);
const noneOfThese = () => give(() => ({ label: null, other: true }));
const accept = () => give(({ answer }) => as(claim(answer))(), false, targets().filter(({ answer }) => claim(answer) != null));
const selectAll = () => select(board.items.filter((item) => place.view !== "review" || isOpen(item)));

/** A class keeps its key when others come. With too many for the keys, those named on this page get them. */
function withKeys() {
  if (classes.length <= KEYS.length) return [...new Set([...keyed.filter((name) => classes.includes(name)), ...classes])];
  return [...new Set(board.items.flatMap(({ answer }) => [answer, ...answer.votes].map(claim)))].filter(Boolean).slice(0, 10);
}

export function drawBar(now, known) {
  if (JSON.stringify(known) !== JSON.stringify(classes)) show($("classes"), known?.map((value) => h("option", { value })));
  [state, classes] = [now, known];
  keyed = classes ? withKeys() : [];
  $("bar").hidden = !classes || (!board.items.length && !canUndo());
  const some = targets().length > 0;
  const control = (name, key, text, work, able = some) => h(name,
    { onclick: everyTap(work), "aria-disabled": !able && "true", "aria-keyshortcuts": key, "data-key": key },
    h("kbd", { "aria-hidden": true }, key === "Enter" ? "↵" : key), h("span", text));
  show($("choices"), keyed.map((name, i) => control("button", KEYS[i], name, () => pick(name))));
  show($("verbs"),
    classes?.length > 0 && [
      board.items.some(({ answer }) => claim(answer) != null) && control("button.primary", "Enter", board.selected.size ? `Accept ${board.selected.size}` : "Accept", accept),
      control("button", "x", "Not one of these", noneOfThese),
    ],
    control("button", "u", "Undo", undo, canUndo()));
  show($("key-help"), [
    "Arrows move", "Space or Shift selects", "V views", state?.pool.input.timed && "P plays", classes && "/ starts typing a label",
  ].filter(Boolean).join(" · "));
  const { typed } = $("typing").elements;
  typed.placeholder = classes?.length ? "Another or a new class" : "The true number";
  typed.setAttribute("aria-label", typed.placeholder);
  document.documentElement.style.setProperty("--bar", `${$("bar").offsetHeight}px`);
}

export const selectButton = () => board.items.length > 0 && (board.selected.size
  ? h("button.small", { onclick: once(() => select([])) }, `Deselect ${board.selected.size}`)
  : h("button.small", { onclick: once(selectAll) }, "Select all"));

/** What is refused comes back to be corrected, unless the admin has gone on. */
async function giveTyped(text, items) {
  const { typed } = $("typing").elements;
  const stored = give(as(text));
  const { cursor } = board;
  if ((await stored) || typed.value || board.cursor !== cursor || !board.items.includes(items[0])) return;
  typed.value = text;
  returnTo(items);
}

function submit(event) {
  event.preventDefault();
  const { typed } = event.target.elements;
  const [text, items] = [typed.value.trim(), targets()];
  if (!text || !items.length) return;
  typed.value = "";
  if (!classes.length) return giveTyped(text, items);
  typed.blur();
  const known = classes.find((name) => name === text) ?? classes.find((name) => name.toLowerCase() === text.toLowerCase());
  if (known) return pick(known);
  const effect = () => ["info", `It becomes the label of ${count(items.length, "answer")}. The pool learns it at the next retraining.`];
  confirm(`Add the class “${text}”`, effect, state, () => give(as(text), true, items));
  $("confirm").focus();
}

function actionFor({ key, shiftKey, ctrlKey, metaKey, repeat, target }) {
  const { input } = state.pool;
  const { typed } = $("typing").elements;
  if (ARROWS[key] && !ctrlKey && !metaKey) return () => step(...ARROWS[key], shiftKey);
  if (ctrlKey || metaKey) return !repeat && { a: selectAll, z: undo }[key];
  if (focusIsChosen() && target.closest("a, button, summary, input") && [" ", "Enter"].includes(key)) return null;
  const item = current();
  const actions = {
    " ": () => item && toggle(item),
    Escape: () => select([]),
    v: () => item && showDetails(item, input),
    p: () => item && input.timed && play(item),
    ...(classes && { u: undo, "/": () => typed.focus(), Enter: () => typed.focus() }),
    ...(classes?.length && { Enter: accept, x: noneOfThese }),
    ...Object.fromEntries(keyed.map((name, i) => [KEYS[i], () => pick(name)])),
  };
  if (classes?.length === 0 && /^[\d.-]$/.test(key)) return () => (typed.focus(), (typed.value += key));
  const action = actions[key.length === 1 ? key.toLowerCase() : key];
  return action && repeat ? () => {} : action; // a key that is held labels one answer
}

function press(event) {
  if (!state || $("kept").hidden || event.target.closest("#audit[open]") || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.form === $("typing") && event.key === "Escape") {
    event.target.blur();
    return moveTo(current());
  }
  const action = !event.target.matches("input:not([type=checkbox]), select") && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
}

export function forgetBar() {
  drawBar(null, null);
  $("typing").reset();
}

$("typing").onsubmit = submit;
addEventListener("keydown", press);
