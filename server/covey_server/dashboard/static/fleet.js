// The summary, the devices and the history.

import { drain, resume } from "./actions.js";
import { isRunning } from "./api.js";
import { written } from "./choose.js";
import { $, ago, count, empty, h, number, percent, show } from "./dom.js";
import { once } from "./messages.js";

// Device states in the order of the count, each with its tone.
const TONES = {
  voting: "good", standby: "info", loading: "warn", draining: "warn", drained: "quiet",
  idle: "quiet", too_slow: "warn", set_aside: "bad", failed: "bad", lost: "bad",
};
const spoken = (state) => state.replace("_", " ");

export const able = (ensemble) => ensemble?.members.filter((member) => member.devices.length).length ?? 0;

export const figure = (name, value, unit, note) =>
  h("div.card.figure", h("h2", name), h("p.value", value ?? "–", value != null && h("small", unit)), h("p.quiet", note));

export function drawFigures({ ensemble, policy, pool }, traffic, bestAlone) {
  const { field, heading, share, caveat, exact } = written(pool.measure);
  const value = ensemble?.[field];
  const notes = pool.scored ? ["on the pool's own samples", caveat, bestAlone != null && `best member: ${exact(bestAlone)}`] : ["the pool has no scores"];
  show($("figures"),
    figure("Members voting", able(ensemble), ` of ${ensemble?.k ?? policy.size}`,
      ensemble ? `chosen by ${ensemble.method}` : "no ensemble yet"),
    figure(heading, value == null ? null : share ? (100 * value).toFixed(2) : number(value), share ? "%" : "", notes.filter(Boolean).join("; ")),
    figure("Requests", traffic && number(+traffic.rate.toFixed(1)), " a second",
      traffic?.failed ? h("span.bad", `${number(traffic.failed, 2)} a second fail`) : "none failing"),
    figure("Median latency", traffic?.median == null ? null : number(traffic.median, 2), " ms",
      traffic?.slow == null ? "no recent answers" : `95% within ${number(traffic.slow, 2)} ms`));
}

export function drawDevices(fleet) {
  const { devices, admin } = fleet;
  const counts = Object.keys(TONES).map((state) => [state, devices.filter((d) => d.state === state).length]);
  show($("device-count"), counts.filter(([, n]) => n).map(([state, n]) => `${n} ${spoken(state)}`).join(" · "));
  show($("devices"), devices.length
    ? h("ul.devices", devices.map((device) => deviceCard(device, fleet)))
    : empty("No device has joined yet. ", admin
      ? "“Add a device” gives the line to paste on one."
      : ["Sign in, or run ", h("code", "covey token"), ", for the line to paste on one."]));
}

function deviceCard(device, fleet) {
  const { admin, time: now } = fleet;
  const { hardware, loading, state } = device;
  const tone = TONES[state] ?? "quiet";
  const several = fleet.pools.length > 1;
  const facts = state === "lost"
    ? [device.last_seen && `last seen ${ago(now - device.last_seen)}`]
    : [device.latency_ms != null && `${number(device.latency_ms, 2)} ms`, hardware.temperature_c && `${hardware.temperature_c} °C`,
      several && device.free_memory_mb != null && `${number(device.free_memory_mb)} MB free`];
  const drained = state.startsWith("drain");
  const verb = drained ? "Resume" : "Drain";
  const toggle = once(() => (drained ? resume(device) : drain(device, fleet)));
  return h(`li.device.tone-${tone}`, { "data-key": device.name },
    h("div.spread", h("strong", device.name), h(`span.pill.${tone}`, spoken(state))),
    several && state !== "lost" && posts(device, fleet),
    h("p.member", !several && (device.member ? [device.member, ...Object.values(device.further_members ?? {}).flat()].map((name) => h("span.chip", name)) : state !== "lost" && h("span.quiet", "no member")),
      h("span.quiet", facts.filter(Boolean).join(" · "))),
    h("div", loading && progress(loading),
      [device.problem, hardware.warning].map((text) => text && h("p.bad.small", text))),
    admin && h("div.spread.last",
      h("span.quiet.small.board", { title: hardware.board }, hardware.board ?? device.provider?.replace("ExecutionProvider", "")),
      state !== "lost" && h("button.small", { onclick: toggle, "aria-label": `${verb} ${device.name}`, "aria-busy": isRunning(`${verb} ${device.id}`) }, verb)));
}

/** The device's member of every pool. */
function posts({ name: device, members, further_members: further = {} }, { pools, pool }) {
  return h("dl.posts", pools.filter(({ name }) => name === pool.name || Object.hasOwn(members, name)).map(({ name, voting }) => [
    h(name === pool.name ? "dt.chosen" : "dt", name),
    h("dd", Object.hasOwn(members, name)
      ? [[members[name], ...(Object.hasOwn(further, name) ? further[name] : [])].map((each) => h("span.chip", each)), !voting.includes(device) && h("span.quiet", " not voting")]
      : h("span.quiet", "no member")),
  ]));
}

function progress({ member, phase, received, size }) {
  const downloading = phase === "downloading";
  const text = downloading ? `downloading ${member}, ${percent(received / size, 0)}` : `warming up ${member}`;
  return [h("p.small", text), h("progress.warn", { max: size, value: downloading ? received : size, "aria-label": text })];
}

export function drawHistory({ history, events, time }) {
  const when = (at) => h("time.quiet.small", { title: new Date(1000 * at).toLocaleString() }, ago(time - at));
  const event = ({ time: at, text, bad }) => h("li.event", { "data-key": `${at} ${text}` },
    h("span"), h("div.spread", h(`span.small.${bad ? "bad" : "quiet"}`, text), when(at)));
  const entry = ({ generation, members, method, reason, started }, index) => {
    const before = history[index + 1]?.members ?? members;
    return h(index ? "li" : "li.newest", { "data-key": generation },
      h("span.number", { "aria-label": `Generation ${generation}` }, generation),
      h("div",
        h("div.spread", h("span.reason", reason), when(started)),
        h("p.chips",
          members.map((name) => h(before.includes(name) ? "span.chip" : "ins.chip", name)),
          before.filter((name) => !members.includes(name)).map((name) => h("del.chip", name)),
          h("span.quiet.small", `${method}, ${count(members.length, "member")}`))));
  };
  const entries = [...history.map((each, index) => [each.started, entry(each, index)]), ...events.map((each) => [each.time, event(each)])];
  show($("history"), entries.length
    ? h("ol.history", entries.sort((a, b) => b[0] - a[0]).map(([, node]) => node))
    : empty("The first generation starts once a device has loaded its member."));
}
