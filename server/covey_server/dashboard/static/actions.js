// Rolling back, draining and adding devices. A change says first what it will do.

import { ofPool } from "./address.js";
import { act, call, expectation, SHIPPING_SECONDS } from "./api.js";
import { $, count, show } from "./dom.js";
import { foreseeDrain } from "./fleet/draining.js";
import { confirm, notice, toast } from "./messages.js";

const WORKING = ["voting", "standby", "loading", "idle"];

export const working = (devices) => devices.filter(({ state }) => WORKING.includes(state));

export function rollBack(state) {
  if (!state.rollback) return toast("There is no earlier policy to roll back to.", "info");
  const named = ({ method, k }) => `${method}, k = ${k}`;
  const [now, earlier] = [state.pool.version, state.rollback.pool].map((version) => version.slice(0, 8));
  const model = now !== earlier && `the earlier model, pool ${earlier}`;
  const effect = () => ["info", model
    ? `Pool ${now} gives way to ${model}, at ${named(state.rollback)}. Labels stay as they are.`
    : `The policy goes back one step, from ${named(state.policy)} to ${named(state.rollback)}.`];
  confirm(state.pools[1] ? `Roll back ${state.pool.name}` : "Roll back", effect, state, () => act("rollback", async () => {
    const served = await call(ofPool("v1/admin/rollback"), { json: expectation(state), seconds: SHIPPING_SECONDS, lasting: true });
    return [`Rolled back to ${model || named(state.rollback)}, as generation ${served.generation}.`, served.degraded ? "warn" : "good"];
  }));
}

const path = (device, verb) => `v1/admin/devices/${encodeURIComponent(device.id)}/${verb}`;

/** A device serves every pool, so draining it is judged for each. */
function withoutDevice({ id }, { devices, pools }) {
  const others = working(devices).filter((device) => device.id !== id).length;
  const [stopped, short] = ["quorum", "size"].map((need) => pools.filter((pool) => others < pool[need]));
  const of = (some) => (pools[1] ? ` of ${some.map(({ name }) => name).join(", ")}` : "");
  if (stopped.length) return ["bad", `All answers${of(stopped)} stop until a device is resumed or added.`];
  const sizes = short.map(({ size }) => size);
  const upTo = new Set(sizes).size > 1 ? "up to " : "";
  if (short.length) return ["warn", `Answers${of(short)} are degraded: ${count(others, "device")} for ${upTo}${Math.max(...sizes)} members.`];
  return ["good", "The other devices take its work."];
}

export function drain(device, state) {
  let outcome;
  const foreseen = foreseeDrain(device);
  confirm(`Drain ${device.name}`, (now) => foreseen((outcome = withoutDevice(device, now))), state, () => act(`Drain ${device.id}`, async () => {
    const counted = outcome;
    const { generation, policy } = state.pools[0] ?? {}; // the fleet's routes go by the default pool
    const after = await call(path(device, "drain"), { json: { generation, policy }, seconds: SHIPPING_SECONDS, lasting: true });
    const [tone, text] = foreseen(counted);
    return !WORKING.includes(after.state) && [`${device.name} was drained. ${text}`, tone]; // or resumed meanwhile
  }));
}

export const resume = (device) => act(`Resume ${device.id}`, async () => {
  await call(path(device, "resume"), { method: "POST", lasting: true });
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
