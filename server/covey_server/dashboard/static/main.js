// Polling the coordinator, signing in, and drawing the whole page.

import { rollBack, setUpJoining } from "./actions.js";
import { call, isRunning, refresh, setToken, signedIn, tokenFromAddress } from "./api.js";
import { drawAsk, setUpAsk } from "./ask.js";
import { bestAlone, drawChoice, setUpChoice } from "./choose.js";
import { $, count, h, prose, show } from "./dom.js";
import { able, drawDevices, drawFigures, drawHistory } from "./fleet.js";
import { closeToast, drawConfirmation, dropOutdated, notice, once, toast } from "./messages.js";
import { drawTraffic, measure } from "./traffic.js";

const POLL_MS = 1000;
const PATIENCE_SECONDS = 8;

let state = null;
let traffic = null;
let problem = null;
let maybeAdmin = true;
let polls = 0;
let timer;

async function fetchState(admin, options) {
  options = { ...options, seconds: PATIENCE_SECONDS };
  try {
    if (admin) return await call("v1/admin/dashboard", options);
  } catch (error) {
    if (error.status !== 401) throw error;
  }
  return call("v1/dashboard", options);
}

async function poll() {
  clearTimeout(timer);
  const mine = (polls += 1);
  const [fresh, error] = await fetchState(signedIn() && maybeAdmin).then((value) => [value, null], (error) => [null, error]);
  if (mine !== polls) return;
  problem = error;
  if (fresh) [state, traffic, maybeAdmin] = [fresh, measure(fresh), fresh.admin];
  if (error?.status === 401) state = null;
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
const situation = () => JSON.stringify([problem?.status, state?.ready, state?.refusal, state?.failure, state?.policy,
  state?.ensemble?.generation, state?.devices.map((device) => device.state)]);

function health() {
  if (problem?.status === 401) return ["quiet", "Signed out"];
  if (problem) return problem.code === "standby" ? ["info", "Standing by"] : ["bad", "No connection"];
  if (!state) return ["quiet", "Connecting"];
  if (!state.devices.length) return ["warn", "Waiting for devices"];
  if (!state.ready || state.refusal) return ["bad", "Cannot answer"];
  return state.ensemble.degraded ? ["warn", "Degraded"] : ["good", "Serving"];
}

/** Why nothing is answered. It stays in view as the page scrolls. */
function outage() {
  if (problem?.status === 401) return null;
  if (problem) {
    const cause = problem.status ? problem.message : "The coordinator does not answer. Check that `covey serve` is running.";
    return `${cause} Trying again${state ? "; this is the last that was seen" : ""}.`;
  }
  if (state?.refusal) return `No ${state.pool.input.noun} can be answered. ${state.refusal}`;
  if (!state?.ensemble || state.ready) return null;
  return `Nothing is answered: ${able(state.ensemble)} of ${count(state.ensemble.k, "member")} can vote. Resume a device, bring one back, or add one.`;
}

function notices() {
  if (problem?.status === 401) return notice("info", "This coordinator needs an API key or the admin token. Sign in to see it.");
  if (problem || !state) return null;
  const { ensemble, pool, policy, pending, failure } = state;
  const change = `The change to ${policy.method}, k = ${policy.k}`;
  return [
    failure && notice("bad", pending ? `${change} has failed to ship. ${failure} covey keeps trying; Roll back withdraws it.` : failure),
    pending && !failure && notice("info", `${change} is not serving yet.`),
    state.ready && ensemble.degraded && notice("warn",
      `${able(ensemble)} of ${ensemble.k} members can vote. Bring a device back, add one, or choose a smaller k.`),
    pool.scored && ensemble?.warnings.map((text) => notice("warn", text)),
  ];
}

function draw() {
  const [tone, word] = health();
  show($("health"), h(`span.pill.${tone}`, word));
  show($("outage"), outage() && notice("bad", outage()));
  show($("notices"), notices());
  show($("sign"), signedIn() ? "Sign out" : "Sign in");
  document.title = `${word} · covey`;
  const main = document.querySelector("main");
  main.hidden = !state;
  main.classList.toggle("stale", Boolean(problem));
  show($("about"), state && `covey ${state.version} · pool ${state.pool.version.slice(0, 8)}, ${count(state.pool.members, "member")}`);
  if (!state) return;
  for (const node of document.querySelectorAll("[data-admin]")) node.hidden = !state.admin;
  $("rollback").setAttribute("aria-busy", isRunning("rollback"));
  drawChoice(state);
  drawFigures(state, traffic, bestAlone(state.pool.measure));
  drawDevices(state);
  drawAsk(state);
  drawTraffic(state);
  drawHistory(state);
  drawConfirmation(state);
}

function useToken(token) {
  setToken(token);
  refresh();
}

/** At once, and whether or not the coordinator can be reached. */
function forget() {
  [state, maybeAdmin] = [null, true];
  if (problem?.status === 401) problem = null;
  closeToast();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  for (const id of ["figures", "device-count", "devices", "history", "traffic", "confirm-title", "effect", "join-warnings"]) show($(id));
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
  const seen = await fetchState(true, { as: token }).catch((error) => error);
  if (seen.admin || seen.needs_key) {
    $("sign-dialog").close();
    useToken(token);
  } else {
    show($("sign-error"), prose(seen instanceof Error && seen.status !== 401 ? seen.message : "The coordinator does not accept this token."));
  }
};

$("rollback").onclick = once(() => rollBack(state));

for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();

function start() {
  const token = tokenFromAddress();
  if (token) useToken(token);
  else refresh();
}

setUpChoice(() => state);
setUpAsk();
setUpJoining();
addEventListener("forget", forget);
addEventListener("refresh", poll);
addEventListener("hashchange", start);
addEventListener("resize", () => state && draw());
document.addEventListener("visibilitychange", refresh);
start();
