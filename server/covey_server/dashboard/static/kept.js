// The views Review and History: two orders of the kept answers, with filters, pages and deleting.

import { link, ofPool, place } from "./address.js";
import { act, call, isRunning, redraw } from "./api.js";
import { forgetDetails } from "./details.js";
import { $, count, empty, h, number, percent, prose, show } from "./dom.js";
import { figure } from "./fleet.js";
import { drawBar, forgetBar, selectButton } from "./keys.js";
import { forgetSteps, inTurn } from "./labels.js";
import { confirm, notice, once } from "./messages.js";
import { drawRetraining } from "./retrain.js";
import { forgetAudit } from "./review/audit.js";
import { planDeletion, unfinishedDate } from "./review/deleting.js";
import { newFrames, teachingView } from "./review/teaching.js";
import { board, isOpen, lay, saving, targets, tilesView } from "./tiles.js";

const PAGE = 30;
const AGAIN_MS = 3000;
const FULL = 0.95;
const MOST_COUNTED = 10_000; // by the coordinator

let page = null; // {query, cursors, until, next, error, loadedAt, seen, stop}; the last cursor is this page's
let totals = { due: 0 };

function filters() {
  const { label, labelled, unfamiliar, since, until } = $("filters").elements;
  const time = ({ value }) => value && Math.max(0, new Date(value) / 1000);
  const all = { label: label.value.trim(), unfamiliar: unfamiliar.checked, labelled: labelled.value, since: time(since), until: time(until), like: place.like };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value));
}

async function load({ query = filters(), cursors = [], until } = {}) {
  page?.stop.abort();
  const mine = (page = { query, cursors, until, stop: new AbortController() });
  const asked = new URLSearchParams({ ...query, limit: PAGE, ...(cursors.length && { cursor: cursors.at(-1) }) });
  const path = ofPool(`v1/admin/${place.view}?${asked}`);
  board.frozen = true;
  const found = await inTurn(() => call(path, { signal: mine.stop.signal, seconds: 75 })).catch((error) => error);
  if (mine !== page) return;
  const items = found.items ?? [];
  Object.assign(mine, { next: found.next, error: found instanceof Error && found, loadedAt: performance.now() });
  if (!cursors.length && items.length) mine.until = items[0].time + 2e-6;
  if (items.length && $("tiles").getBoundingClientRect().top < 0) $("list").scrollIntoView();
  lay(items, place.view === "review" ? items[0]?.id : null);
  redraw();
}

/** A page of the queue gives way to the next once it is labelled, and an empty one looks again. */
function keepUp() {
  if (!page) return load();
  if (!page.loadedAt || saving.size) return;
  if (board.items.length) return place.view === "review" && !board.items.some(isOpen) && load(page);
  if (!page.error && page.cursors.length) return load({ query: page.query });
  if (page.error.status !== 400 && performance.now() > page.loadedAt + AGAIN_MS) load(page);
}

async function loadTotals({ untaught }) {
  const mine = (totals = { ...totals, due: Infinity, changed: false });
  const found = await call(ofPool(`v1/admin/review?limit=1${untaught ? "&wait=false" : ""}`)).catch((error) => error);
  if (mine !== totals) return;
  totals = { ...(found instanceof Error ? mine : found), due: mine.changed ? 0 : performance.now() + AGAIN_MS };
  redraw();
}

const recount = () => Object.assign(totals, totals.due === Infinity ? { changed: true } : { due: 0 });

function whyNot({ admin, kept, pool }) {
  if (!admin) return "Kept answers are for the admin alone. Sign in with the admin token.";
  if (!kept) return "The history is off, so no answer is kept. Start `covey serve` with `--history` to keep answers, label them and retrain.";
  return place.view === "review" && !pool.teachable && "This pool's answers cannot be labelled. History shows them.";
}

export function drawKept(state) {
  const closed = whyNot(state);
  const reviewing = place.view === "review";
  show($("closed"), closed && empty(prose(closed)));
  for (const id of ["list", "totals"]) $(id).hidden = Boolean(closed);
  $("totals").hidden ||= reviewing && state.pool.untaught;
  $("audit").hidden = Boolean(closed) || !reviewing || !state.pool.scored;
  $("retrain").hidden = Boolean(closed) || !reviewing;
  if (closed) return page && forgetKept();
  keepUp();
  if (state.pool.teachable && performance.now() >= totals.due) loadTotals(state.pool);
  for (const node of $("filters").querySelectorAll("[data-history]")) node.hidden = reviewing;
  show($("list-title"), reviewing ? "Most worth labelling first" : place.like ? "Near duplicates of one answer" : "Newest first");
  const gathering = reviewing && state.pool.untaught && !board.frozen && !Object.keys(page.query).length && !page.next && !page.cursors.length;
  show($("list-note"), !reviewing && place.like && h("a", link({}), "Show all"),
    gathering && newFrames(totals.waiting - board.items.filter(isOpen).length, () => (load(), redraw())));
  show($("totals"), totalsView(state));
  show($("filter-note"), unfinishedDate($("filters")));
  if (reviewing) drawRetraining(state, totals.labelled === 0 && !saving.size && !state.pool.has_history_labels);
  show($("teaching"), teachingView(totals.teaching));
  show($("tools"), selectButton(), !reviewing && board.items.length > 0 && deleteButtons(state),
    h("button.small", { onclick: () => (load({ query: page.query }), redraw()) }, "Refresh"));
  if (board.items.length) show($("tiles"), tilesView(state.pool));
  else if (page.loadedAt || !$("tiles").querySelector(".empty")) show($("tiles"), nothing(reviewing, state.pool));
  show($("pager"), pager(reviewing));
  drawBar(state, totals.classes ?? null);
  // On a phone the bar would otherwise offer to label a tile that is out of sight.
  if (reviewing && page.loadedAt && totals.classes && !page.seen) {
    page.seen = true;
    $("tiles").querySelector(".at")?.scrollIntoView({ block: "nearest" });
  }
}

function nothing(reviewing, { untaught }) {
  if (page.error) return notice("bad", page.error.message);
  if (!page.loadedAt) return empty(reviewing && untaught ? "Choosing the most typical inputs. The first time, this can take a minute." : "Loading…");
  if (Object.keys(page.query).length) return empty("No kept answer fits.");
  return empty(reviewing ? "Nothing waits for a label. New answers will appear here." : "No answer has been kept yet.");
}

function totalsView({ kept, pool }) {
  const { waiting, labelled, accuracy } = totals;
  const counted = (n) => n?.toLocaleString("en").concat(n < MOST_COUNTED ? "" : "+");
  const room = `${number(kept.bytes / 2 ** 20, 2)} of ${number(kept.limit_bytes / 2 ** 20)} MB`;
  const trouble = kept.problem ? h("span.bad", "stopped") : kept.bytes > FULL * kept.limit_bytes && h("span.warn", "full: the least useful make room");
  return [
    figure("Kept answers", kept.count.toLocaleString("en"), "", [room, trouble && ["; ", trouble], kept.missed > 0 && `; ${number(kept.missed)} not kept`]),
    pool.teachable && [
      figure("To label", counted(waiting), "", "near duplicates count once"),
      figure("Labelled", counted(labelled), "", "never dropped for room"),
      figure("Live accuracy", accuracy?.count ? (100 * accuracy.value).toFixed(0) : null, "%", accuracy?.count
        ? `95% interval ${percent(accuracy.low, 0)} to ${percent(accuracy.high, 0)}, from ${count(accuracy.count, "random label")}`
        : "comes from labelling this model's answers marked “random”"),
    ],
  ];
}

function pager(reviewing) {
  const { cursors, next } = page;
  const turn = (text, to) => h("button", {
    onclick: once(() => to && !board.frozen && (load({ ...page, cursors: to }), redraw())),
    "aria-disabled": !to && "true",
  }, text);
  return (next || cursors.length > 0) && [
    turn(reviewing ? "Back" : "Newer", cursors.length > 0 && cursors.slice(0, -1)),
    h("span.quiet", `Page ${cursors.length + 1}`),
    turn(reviewing ? "Skip these" : "Older", next && [...cursors, next]),
  ];
}

function deleteButtons(state) {
  const [items, { query, until }] = [targets(), page];
  const ask = (verb, text, paths) => once(() => board.frozen || isRunning("delete") ||
    confirm(verb, () => ["warn", `${text} This cannot be undone.`], state, () => remove(paths.map(ofPool))));
  const labelled = items.filter((item) => !isOpen(item)).length;
  const askAll = () => board.frozen || isRunning("delete") || act("count", async () => {
    const [from, unfinished] = [page, unfinishedDate($("filters"))];
    if (unfinished) return [`Nothing was deleted. ${unfinished}`, "bad"];
    const { path, deleted, text } = await planDeletion(query, until);
    if (from === page) confirm(`Delete ${count(deleted, "answer")}`, () => ["warn", `${text} This cannot be undone.`], state, () => remove([ofPool(path)]));
  });
  const busy = { "aria-busy": isRunning("delete") };
  return [
    h("button.small", busy, { onclick: once(askAll) }, "Delete all"),
    items.length > 0 && h("button.small", busy, {
      onclick: ask(`Delete ${count(items.length, "answer")}`, `The input goes too${labelled ? `, and ${count(labelled, "label")}` : ""}.`,
        items.map(({ id }) => `v1/admin/history/${id}`)),
    }, `Delete ${items.length}`),
  ];
}

const remove = (paths) => act("delete", async () => {
  const from = page;
  let deleted = 0;
  forgetSteps();
  try {
    for (const path of paths) {
      const gone = (error) => (error.code === "unknown_id" ? { deleted: 0 } : Promise.reject(error));
      deleted += (await call(path, { method: "DELETE", seconds: 600 }).catch(gone)).deleted;
    }
  } finally {
    recount();
    if (from === page) load(page);
  }
  return [`Deleted ${count(deleted, "answer")}.`];
});

export function forgetKept() {
  page?.stop.abort();
  [page, totals] = [null, { due: 0 }];
  saving.clear();
  lay([]);
  forgetSteps();
  forgetBar();
  forgetDetails();
  forgetAudit();
  $("filters").reset();
  for (const id of ["totals", "tools", "tiles", "pager", "retrain-note", "retrain-button", "retraining", "teaching"]) show($(id));
}

$("filters").onchange = $("filters").onsubmit = (event) => {
  event.preventDefault();
  if (!page || JSON.stringify(filters()) !== JSON.stringify(page.query)) load();
  redraw();
};
$("filters").onkeyup = redraw;
addEventListener("labelled", recount);
