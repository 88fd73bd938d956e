// Polling the coordinator, signing in, and drawing the whole page.

import { rollBack, setUpJoining } from "./actions.js";
import { ofPool, place } from "./address.js";
import { call, isRunning, leavePool, refresh, setToken, signedIn, tokenFromAddress } from "./api.js";
import { spreadLabels } from "./answers/labels.js";
import { drawAsk, setUpAsk } from "./ask.js";
import { bestAlone, drawChoice, setUpChoice } from "./choose.js";
import { $, count, h, prose, show } from "./dom.js";
import { able, drawDevices, drawFigures, drawHistory } from "./fleet.js";
import { classesView } from "./fleet/classes.js";
import { driftView } from "./fleet/drift.js";
import { tradeoffView } from "./fleet/tradeoff.js";
import { welcomeView } from "./fleet/welcome.js";
import { drawKept, forgetKept } from "./kept.js";
import { closeToast, drawConfirmation, dropOutdated, notice, once, toast, untilChange } from "./messages.js";
import { chosen, drawPools, healthOf } from "./pools.js";
import { unsavedView } from "./review/unsaved.js";
import { drawSensors } from "./sensors/page.js";
import { drawTraffic, measure } from "./traffic.js";
import { drawTrend } from "./trend.js";

const POLL_MS = 1000;
const PATIENCE_SECONDS = 8;

let fleet = null; // the last state of any pool
let state = null;
let traffic = null;
let problem = null;
let maybeAdmin = true;
let polls = 0;
let timer;

async function fetchState(admin, route, options) {
  options = { ...options, seconds: PATIENCE_SECONDS };
  try {
    if (admin) return await call(route("v1/admin/dashboard"), options);
  } catch (error) {
    if (error.status !== 401) throw error;
  }
  return call(route("v1/dashboard"), options);
}

/** If the chosen pool is not served, the default one's state still says which are. */
const fetchChosen = (admin) => fetchState(admin, ofPool).catch((error) =>
  error.status === 404 && place.pool ? fetchState(admin, String) : Promise.reject(error));

async function poll() {
  clearTimeout(timer);
  const mine = (polls += 1);
  const [fresh, error] = await fetchChosen(signedIn() && maybeAdmin).then((value) => [value, null], (error) => [null, error]);
  if (mine !== polls) return;
  problem = error;
  if (fresh) {
    const served = fresh.pool && fresh.pool.name === (place.pool ?? fresh.pool.name);
    [fleet, maybeAdmin] = [fresh, fresh.admin];
    if (served) [state, traffic] = [fresh, measure(fresh)];
    else if (state) leavePool();
  }
  if (error?.status === 401) {
    fleet = null;
    if (state) (closeToast(), leavePool());
  }
  if (signedIn() && (error?.status === 401 || (fresh && !fresh.admin && !fresh.needs_key))) {
    useToken(null);
    toast("The coordinator did not accept the token. Sign in again.", "bad");
    return;
  }
  if (!document.hidden) timer = setTimeout(poll, POLL_MS);
  dropOutdated(situation());
  draw();
}

/** What a message about a failure can depend on. */
const situation = () => JSON.stringify([problem?.status, state && chosen(state), state?.policy,
  state?.ensemble?.generation, state?.devices.map((device) => device.state)]);

function health() {
  if (problem?.status === 401) return ["quiet", "Signed out"];
  if (problem) return problem.code === "standby" ? ["info", "Standing by"] : ["bad", "No connection"];
  if (!fleet) return ["quiet", "Connecting"];
  if (!fleet.pool) return ["info", "No pool yet"];
  return chosen(fleet) ? healthOf(chosen(fleet), fleet.devices) : ["bad", "No such pool"];
}

/** Why nothing is answered. It stays in view as the page scrolls. */
function outage() {
  if (problem?.status === 401) return null;
  if (problem) {
    const cause = problem.status ? problem.message : "The coordinator does not answer. Check that `covey serve` is running.";
    return `${cause} Trying again${state ? "; this is the last that was seen" : ""}.`;
  }
  if (fleet?.pool && !chosen(fleet)) return `No pool “${place.pool.slice(0, 64).replaceAll("`", "'")}” is served. Choose one of those above.`;
  if (!state) return null;
  const { refusal, no_room, noun, recovering } = chosen(state);
  if (refusal) return `No ${noun} can be answered. ${refusal}`;
  if (no_room && !state.ready) return `Nothing is answered. ${no_room}`;
  if (!state.ensemble || state.ready || recovering) return null;
  return `Nothing is answered: ${able(state.ensemble)} of ${count(state.ensemble.k, "member")} can vote. Resume a device, bring one back, or add one.`;
}

function notices() {
  if (problem?.status === 401) return notice("info", "This coordinator needs an API key or the admin token. Sign in to see it.");
  if (problem || !state) return null;
  const { ensemble, pool, pools, policy, pending } = state;
  const { failure, no_room, recovering } = chosen(state);
  const change = `The change to ${policy.method}, k = ${policy.k}`;
  return [
    recovering && ensemble && notice("info", `Devices are taking over or reconnecting. Meanwhile each request waits, for up to ${state.timeout} s.`),
    pending && failure
      ? notice("bad", `${change} has failed to ship. ${failure} covey keeps trying; Roll back withdraws it.`)
      : (no_room ? state.ready : failure) && notice("bad", no_room ?? failure),
    pools.map((other) => other.no_room && other.name !== pool.name && notice("warn", `${other.name} does not fit. ${other.no_room}`)),
    pending && !failure && notice("info", `${change} is not serving yet.`),
    state.ready && ensemble.degraded && !no_room && notice("warn",
      `${able(ensemble)} of ${ensemble.k} members can vote. Bring a device back, add one, or choose a smaller k.`),
    state.kept?.problem && notice("bad", state.kept.problem),
    place.view === "fleet" && pool.scored && ensemble?.warnings.filter((text) => text !== no_room).map((text) => notice("warn", text)),
  ];
}

function draw() {
  const [tone, word] = health();
  show($("health"), h(`span.pill.${tone}`, word));
  show($("outage"), outage() && notice("bad", outage()), unsavedView());
  show($("notices"), notices());
  show($("drift"), !problem && state && driftView(state));
  show($("sign"), signedIn() ? "Sign out" : "Sign in");
  document.title = [word, state?.pools[1] && state.pool.name, "covey"].filter(Boolean).join(" · ");
  drawPools(fleet);
  const sensing = Boolean(fleet) && place.view === "sensors";
  const bare = Boolean(fleet && !fleet.pool) && !sensing;
  $("sensors").hidden = !sensing;
  $("fleet").hidden = !bare && (!state || place.view !== "fleet");
  $("fleet").classList.toggle("bare", bare);
  show($("welcome"), bare && welcomeView(fleet));
  $("kept").hidden = !state || !["review", "history"].includes(place.view);
  for (const node of document.querySelectorAll("main, #pools")) node.classList.toggle("stale", Boolean(problem));
  show($("about"), state && `covey ${state.version} · pool ${state.pool.version.slice(0, 8)}, ${count(state.pool.members, "member")}`);
  if (!state && !bare && !sensing) return;
  for (const node of document.querySelectorAll("[data-admin]")) node.hidden = !fleet.admin;
  if (sensing) drawSensors(fleet);
  else if (bare) drawDevices(fleet);
  else if (place.view === "fleet") drawFleet();
  else drawKept(state);
  drawConfirmation(state ?? fleet);
  spreadLabels();
}

function drawFleet() {
  $("rollback").setAttribute("aria-busy", isRunning("rollback"));
  drawChoice(state);
  drawFigures(state, traffic, bestAlone(state.pool.measure));
  drawDevices(state);
  drawAsk(state);
  show($("class-list"), classesView(state.pool));
  show($("tradeoff-title"), `${state.pool.measure.title} against time`);
  show($("tradeoff"), tradeoffView(state, $("tradeoff").clientWidth));
  drawTraffic(state);
  drawHistory(state);
  if (state.admin) drawTrend();
}

function useToken(token) {
  [fleet, maybeAdmin] = [null, true];
  closeToast();
  setToken(token);
  refresh();
}

/** At once, and whether or not the coordinator can be reached. */
function forget() {
  state = traffic = null;
  if (problem?.status === 401) problem = null;
  untilChange("toast", null);
  forgetKept();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  for (const id of ["figures", "device-count", "devices", "history", "traffic", "class-list", "tradeoff", "confirm-title", "effect", "join-warnings"]) show($(id));
  for (const node of document.querySelectorAll("[data-admin]")) node.hidden = true;
  draw();
}

$("sign").onclick = () => (signedIn() ? useToken(null) : $("sign-dialog").showModal());

$("sign-dialog").onclose = () => {
  $("sign-form").reset();
  show($("sign-error"));
};

$("sign-form").onsubmit = async (event) => {
  event.preventDefault();
  const token = event.target.elements.token.value.trim();
  const seen = await fetchState(true, String, { as: token }).catch((error) => error);
  if (seen.admin || seen.needs_key) {
    $("sign-dialog").close();
    useToken(token);
  } else {
    show($("sign-error"), prose(seen instanceof Error && seen.status !== 401 ? seen.message : "The coordinator does not accept this token."));
  }
};

$("rollback").onclick = once(() => rollBack(state));

for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();

function moved({ detail: before }) {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (before.pool === place.pool) forgetKept();
  else leavePool();
  draw();
  refresh();
}

function start() {
  const token = tokenFromAddress();
  if (token) useToken(token);
  else refresh();
}

setUpChoice(() => state);
setUpAsk();
setUpJoining();
addEventListener("forget", forget);
addEventListener("moved", moved);
addEventListener("redraw", draw);
addEventListener("refresh", poll);
addEventListener("hashchange", start);
addEventListener("resize", () => state && draw());
document.addEventListener("visibilitychange", refresh);
start();
