// Rolling back, draining and adding devices. A change says first what it will do.

import { act, call, expectation, SHIPPING_SECONDS } from "./api.js";
import { $, count, show } from "./dom.js";
import { confirm, notice, toast } from "./messages.js";

const WORKING = ["voting", "standby", "loading", "idle"];

export const working = (devices) => devices.filter(({ state }) => WORKING.includes(state));

export function rollBack(state) {
  if (!state.rollback) return toast("There is no earlier policy to roll back to.", "info");
  const named = ({ method, k }) => `${method}, k = ${k}`;
  const effect = () => ["info", `The policy goes back one step, from ${named(state.policy)} to ${named(state.rollback)}.`];
  confirm("Roll back", effect, state, () => act("rollback", async () => {
    const served = await call("v1/admin/rollback", { json: expectation(state), seconds: SHIPPING_SECONDS });
    return [`Rolled back to ${named(state.rollback)}, as generation ${served.generation}.`, served.degraded ? "warn" : "good"];
  }));
}

const path = (device, verb) => `v1/admin/devices/${encodeURIComponent(device.id)}/${verb}`;

function withoutDevice({ id }, { devices, quorum, policy }) {
  const others = working(devices).filter((device) => device.id !== id).length;
  if (others < quorum) return ["bad", "All answers stop until a device is resumed or added."];
  if (others < policy.size) return ["warn", `Answers are degraded: ${count(others, "device")} for ${policy.size} members.`];
  return ["good", "The other devices take its work."];
}

export function drain(device, state) {
  let outcome;
  confirm(`Drain ${device.name}`, (now) => (outcome = withoutDevice(device, now)), state, () => act(device.id, async () => {
    const [tone, text] = outcome;
    await call(path(device, "drain"), { json: expectation(state), seconds: SHIPPING_SECONDS });
    return [`${device.name} was drained. ${text}`, tone];
  }));
}

export const resume = (device) => act(device.id, async () => {
  await call(path(device, "resume"), { method: "POST" });
  return [`${device.name} was resumed.`];
});

export function setUpJoining() {
  const copies = [["copy", "join-line"], ["copy-plain", "join-plain"]];
  $("add").onclick = () => act("add", async () => {
    const made = await call("v1/admin/tokens", { method: "POST" });
    $("join-line").value = made.install;
    $("join-plain").value = `covey agent --join ${made.token}`;
    show($("join-note"), `Either line works on any number of devices until ${new Date(1000 * made.expires).toLocaleString()}. Keep it secret.`);
    show($("join-warnings"), made.warnings.map((text) => notice("warn", text)));
    for (const [button] of copies) show($(button), "Copy");
    $("join-dialog").showModal();
  });
  $("join-dialog").onclose = () => copies.forEach(([, line]) => ($(line).value = ""));
  for (const [button, line] of copies) {
    $(button).onclick = () => {
      // navigator.clipboard exists only on HTTPS and localhost, and most fleets are on neither.
      $(line).select();
      for (const [other] of copies) show($(other), "Copy");
      show($(button), document.execCommand("copy") ? "Copied" : "Press Ctrl-C");
    };
  }
}
