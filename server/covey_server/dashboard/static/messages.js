// Telling the admin what happened, and asking before a change.

import { $, h, prose, show } from "./dom.js";

export const notice = (tone, text) => h(`p.notice.${tone}`, h("span", prose(text)));

const watched = new Map();

/** Call `clear` once the fleet is no longer as it was when this message appeared. */
export const untilChange = (name, clear) => (clear ? watched.set(name, { clear }) : watched.delete(name));

export function dropOutdated(situation) {
  for (const [name, message] of watched) {
    if ((message.situation ??= situation) === situation) continue;
    watched.delete(name);
    message.clear();
  }
}

let toastTimer;

export function closeToast() {
  clearTimeout(toastTimer);
  untilChange("toast", null);
  show($("toast"));
}

/** Good news goes after 5 s. The rest stays until it is dismissed or outdated. */
export function toast(text, tone = "good") {
  closeToast();
  show($("toast"), h(`div.notice.${tone}`, h("span", prose(text)), h("button", { onclick: closeToast }, "Dismiss")));
  if (tone === "good") toastTimer = setTimeout(closeToast, 5000);
  else untilChange("toast", closeToast);
}

/** For a button whose second click would be another action. */
export const once = (handler) => (event) => event.detail > 1 || handler();

let describe = null;

/** `effect(state)` gives the tone and text of what would happen, and is kept up to date. */
export function confirm(verb, effect, state, work) {
  describe = effect;
  show($("confirm-title"), `${verb}?`);
  $("confirm").onclick = once(() => {
    $("confirm-dialog").close();
    work();
  });
  $("confirm-dialog").showModal();
  drawConfirmation(state);
}

export function drawConfirmation(state) {
  if ($("confirm-dialog").open) show($("effect"), notice(...describe(state)));
}
