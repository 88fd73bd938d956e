// Giving labels and taking them back. The cursor moves on at once, and the requests follow in order.

import { ofPool, place } from "./address.js";
import { call, redraw, signedOut } from "./api.js";
import { count } from "./dom.js";
import { closeToast, toast } from "./messages.js";
import { failed, watch } from "./review/unsaved.js";
import { board, isOpen, labelOf, moveTo, returnTo, saving, targets, unsaved } from "./tiles.js";

let last = Promise.resolve();
let given = []; // each is {items, before}

/** After every label so far has been stored or has failed. */
export function inTurn(work) {
  const result = last.then(work);
  last = result.catch(() => {});
  return result;
}

/** Whether they were stored. A label is still sent if another pool is chosen meanwhile. */
function store(items, changes, isNew, path = ofPool("v1/admin/labels")) {
  const signal = signedOut();
  items.forEach(({ id }, i) => (saving.set(id, changes[i]), failed.delete(id)));
  return watch(inTurn(async () => {
    const json = items.map(({ id, label, other }, i) => ({ id, ...changes[i], new: isNew, was: { label, other } }));
    const reply = await call(path, { json, signal, lasting: true, seconds: 20 }).catch((error) => error);
    const refused = reply.status >= 400 && reply.status < 500 && reply.status !== 401;
    const now = reply.code === "stale" ? await asStored(items, path) : reply.items;
    items.forEach((item, i) => {
      const latest = saving.get(item.id) ?? changes[i];
      if (latest === changes[i]) saving.delete(item.id);
      unsaved[refused ? "add" : "delete"](item.id);
      if (now) for (const copy of [item, ...board.items.filter(({ id }) => id === item.id)]) Object.assign(copy, now[i]);
      if (reply.items || refused || latest !== changes[i]) failed.delete(item.id);
      else failed.set(item.id, { cause: reply.message, retry: () => store([item], [changes[i]], isNew, path) });
    });
    if (refused) toast(`${count(items.length, "label")} could not be saved. ${reply.message}`, "bad");
    dispatchEvent(new Event("labelled"));
    redraw();
    return Boolean(reply.items);
  }));
}

const asStored = (items, path) =>
  Promise.all(items.map(({ id }) => call(path.replace(/labels$/, `history/${id}`), { lasting: true }).catch(() => ({}))));

/** `change(item)` gives each target's {label, other}. `isNew` allows a class that the pool lacks. Returns whether they were stored. */
export async function give(change, isNew = false, items = targets()) {
  if (!items.length) return false;
  const step = { items, before: items.map(labelOf) };
  if (items.some(({ id }) => unsaved.has(id))) closeToast();
  const stored = store(items, items.map(change), isNew);
  given.push(step);
  board.selected.clear();
  const later = board.items.slice(board.items.indexOf(items.at(-1)) + 1);
  moveTo(place.view === "review" ? later.find(isOpen) ?? board.items.find(isOpen) : later[0]);
  if (await stored) return true;
  given = given.filter((each) => each !== step);
  redraw();
  return false;
}

export const canUndo = () => given.length > 0;

export async function undo() {
  const steps = given;
  const step = steps.pop();
  if (!step) return;
  const page = board.items;
  const stored = store(step.items, step.before.map((change) => ({ ...change })), true);
  const awaitsPage = board.frozen;
  if (!awaitsPage) returnTo(step.items);
  if (!(await stored)) steps.push(step);
  else if (awaitsPage && steps === given && page !== board.items) returnTo(step.items);
}

/** Undo reaches back only within one view, and not past a deletion. */
export const forgetSteps = () => (given = []);
