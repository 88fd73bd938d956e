// Polling the coordinator, signing in, and drawing the whole page.

import { act, call, isRunning, refresh, setToken, signedIn, tokenFromAddress } from "./api.js";
import { drawAsk, setUpAsk } from "./ask.js";
import { bestAlone, drawChoice, setUpChoice } from "./choose.js";
import { $, count, h, prose, show, toast } from "./dom.js";
import { able, drawDevices, drawFigures, drawHistory } from "./fleet.js";
import { drawTraffic, measure } from "./traffic.js";

const POLL_MS = 1000;
const PATIENCE_MS = 8000;

let state = null;
let traffic = null;
let problem = null;
let maybeAdmin = true;
let polls = 0;
let timer;

async function fetchState(admin, options) {
  options = { ...options, signal: AbortSignal.timeout(PATIENCE_MS) };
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
    setToken(null);
    toast("The coordinator does not accept this token. Sign in again.", true);
  }
  if (!document.hidden) timer = setTimeout(poll, POLL_MS);
  draw();
}

function health() {
  if (problem?.status === 401) return ["quiet", "Signed out"];
  if (problem) return problem.code === "standby" ? ["info", "Standing by"] : ["bad", "No connection"];
  if (!state.ready) return state.devices.length ? ["bad", "Cannot answer"] : ["warn", "Waiting for devices"];
  return state.ensemble.degraded ? ["warn", "Degraded"] : ["good", "Serving"];
}

function notices() {
  const notice = (tone, text) => h(`p.notice.${tone}`, h("span", prose(text)));
  if (problem?.status === 401) return notice("info", "This coordinator needs an API key or the admin token. Sign in to see it.");
  if (problem) return notice("bad", `${problem.message} Trying again${state ? "; this is the last that was seen" : ""}.`);
  const { ensemble, pool } = state;
  return [
    ensemble?.degraded && notice(state.ready ? "warn" : "bad",
      `${able(ensemble)} of ${ensemble.k} members can vote. Bring a device back, add one, or choose a smaller k.`),
    pool.scored && ensemble?.warnings.map((text) => notice("warn", text)),
  ];
}

function draw() {
  const [tone, word] = health();
  show($("health"), h(`span.pill.${tone}`, word));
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
}

function useToken(token) {
  setToken(token);
  maybeAdmin = true;
  refresh();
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

$("add").onclick = () => act("add", async () => {
  const made = await call("v1/admin/tokens", { method: "POST" });
  $("join-line").value = made.install;
  show($("join-note"), `Paste this on each device. It works until ${new Date(1000 * made.expires).toLocaleString()}; keep it secret.`);
  show($("join-warnings"), made.warnings.map((text) => h("p.notice.warn", h("span", prose(text)))));
  show($("copy"), "Copy");
  $("join-dialog").showModal();
});

$("join-dialog").onclose = () => ($("join-line").value = "");

$("copy").onclick = () => {
  // navigator.clipboard exists only on HTTPS and localhost, and most fleets are on neither.
  $("join-line").select();
  show($("copy"), document.execCommand("copy") ? "Copied" : "Press Ctrl-C");
};

for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();

function start() {
  const token = tokenFromAddress();
  if (token) useToken(token);
  else refresh();
}

setUpChoice(() => state);
setUpAsk();
addEventListener("refresh", poll);
addEventListener("hashchange", start);
addEventListener("resize", () => state && draw());
document.addEventListener("visibilitychange", refresh);
start();
