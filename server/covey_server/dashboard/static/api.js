// Calling the coordinator, and keeping the token.

import { place } from "./address.js";
import { toast, untilChange } from "./messages.js";

const KEY = "covey-token";

/** The browser may forbid storage; then the token lasts until the next reload. */
function storage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

let token = storage((store) => store.getItem(KEY));

export const signedIn = () => Boolean(token);

let session = new AbortController();
let visit = new AbortController();

/** No reply about the last pool is used, and "forget" has each part empty itself. */
export function leavePool() {
  visit.abort();
  visit = new AbortController();
  running.clear();
  dispatchEvent(new Event("forget"));
}

/** It tells when the present token is given up. */
export const signedOut = () => session.signal;

/** No reply to the last token's requests is used. */
export function setToken(value) {
  token = value;
  session.abort();
  session = new AbortController();
  leavePool();
  storage((store) => (value ? store.setItem(KEY, value) : store.removeItem(KEY)));
}

/** Take the token from `#token=…`, and keep it out of the address bar. */
export function tokenFromAddress() {
  const found = /^#token=(.+)/.exec(location.hash);
  if (!found) return null;
  history.replaceState(null, "", location.pathname + location.search);
  return new URLSearchParams(`t=${found[1].replace(/[+&]/g, encodeURIComponent)}`).get("t");
}

const failure = (message, status, code) => Object.assign(new Error(message), { status, code });

async function fetched(path, { blob, ...options }) {
  // With credentials, a 401 would open the browser's own password box.
  const response = await fetch(path, { ...options, credentials: "omit" });
  return [response.status, await (blob && response.ok ? response.blob() : response.text())];
}

/** `fetch` cannot say how much of a body has left. */
const uploaded = (path, { headers, body, signal, progress }) => new Promise((resolve, reject) => {
  const request = new XMLHttpRequest();
  request.open("POST", path);
  for (const header of Object.entries(headers)) request.setRequestHeader(...header);
  request.upload.onprogress = ({ loaded, total }) => progress(loaded / total);
  request.onload = () => resolve([request.status, request.responseText]);
  request.onerror = request.onabort = reject;
  signal.addEventListener("abort", () => request.abort());
  request.send(body);
});

/**
 * The route's JSON, or an error with `status` and `code`. Paths are relative, to suit a proxy.
 * It gives up after `seconds` without progress. The code "dropped" means that nobody waits for it.
 * With `blob` it gives the bytes, and a `lasting` call goes on when another pool is chosen.
 */
export async function call(path, { json, as = token, seconds = 60, signal, progress, lasting, ...options } = {}) {
  if (/[^ -~]/.test(as ?? "")) throw failure("A token holds only ASCII characters.", 401);
  const headers = as ? { authorization: `Bearer ${as}` } : {};
  if (json) {
    headers["content-type"] = "application/json";
    options = { method: "POST", ...options, body: JSON.stringify(json) };
  }
  const wanted = [lasting ? session.signal : visit.signal, signal].filter(Boolean);
  if (signal?.aborted) throw failure("", 0, "dropped");
  const request = new AbortController();
  for (const each of wanted) each.addEventListener("abort", () => request.abort(), { signal: request.signal });
  let timer;
  const wait = () => {
    clearTimeout(timer);
    timer = setTimeout(() => request.abort(), 1000 * seconds);
  };
  wait();
  const sending = progress && ((share) => (wait(), progress(share)));
  const [status, text] = await (progress ? uploaded : fetched)(path, { ...options, headers, signal: request.signal, progress: sending })
    .catch(() => [0, request.signal.aborted ? `No reply came within ${Math.round(seconds)} s.` : "The connection to the coordinator failed."]);
  clearTimeout(timer);
  request.abort();
  if (wanted.some((each) => each.aborted)) throw failure("", 0, "dropped");
  if (!status) throw failure(text, 0);
  if (text instanceof Blob) return text;
  let body;
  try {
    body = JSON.parse(text);
  } catch {
    throw failure(`The reply, with status ${status}, was not the coordinator's. Check any proxy in front of it.`, status);
  }
  if (status >= 400) throw failure(body.error ?? `The reply had status ${status}.`, status, body.code);
  return body;
}

/** Sent with a change, which the coordinator refuses if the fleet has moved on: so a repeat does nothing. */
export const expectation = ({ ensemble, policy }) => ({ generation: ensemble?.generation ?? 0, policy: policy.id });

export const SHIPPING_SECONDS = 960; // the coordinator waits 900 s for new members

const running = new Set();
export const isRunning = (name) => running.has(name);
export const refresh = () => dispatchEvent(new Event("refresh"));
export const redraw = () => dispatchEvent(new Event("redraw")); // without asking the coordinator

/** Run an admin's action, once at a time, and say how it went: it returns [text, tone]. */
export async function act(name, work) {
  if (running.has(name)) return;
  running.add(name);
  refresh();
  const [from, pool] = [visit, place.pool];
  const say = (text, tone) => toast(pool === place.pool ? text : `${pool ?? "The default pool"}: ${text}`, tone);
  try {
    const message = await work();
    if (message) say(...message);
  } catch (error) {
    if (error.code === "dropped") return;
    say(error.status ? error.message : `${error.message} The request may or may not have been carried out.`, "bad");
    if (error.status === 504) untilChange("toast", null);
  }
  if (from === visit) running.delete(name);
  refresh();
}
