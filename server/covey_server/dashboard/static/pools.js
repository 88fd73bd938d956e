// Every pool's state, and moving between pools and between views.

import { link, place } from "./address.js";
import { $, h, show } from "./dom.js";

const TABS = { fleet: "Fleet", sensors: "Sensors", review: "Review", history: "History" };

export function healthOf({ ready, refusal, no_room, degraded, recovering, untaught, learning }, devices) {
  if (!devices.length) return ["warn", "Waiting for devices"];
  if (untaught) return ["info", learning ? "Learning" : "Needs labels"];
  if (recovering && !refusal) return ["info", "Getting ready"];
  if (!ready || refusal) return ["bad", no_room ? "Does not fit" : "Cannot answer"];
  return degraded ? ["warn", "Degraded"] : ["good", "Serving"];
}

export const chosen = ({ pools }) => (place.pool ? pools.find(({ name }) => name === place.pool) : pools[0]);

/** `fleet` is the last state of any pool, so that these stay while another loads. */
export function drawPools(fleet) {
  const card = (pool) => {
    const [tone, word] = healthOf(pool, fleet.devices);
    return h("a.pool", link({ pool: pool.name }), { "data-key": pool.name, "aria-current": pool === chosen(fleet) && "true" },
      h("span.spread", h("strong", pool.name), h(`span.pill.${tone}`, word)),
      h("span.quiet.small", `${pool.noun} to ${pool.task} · ${pool.voters} of ${pool.size} voting`),
      pool.drift && h("span.warn.small", "Many inputs are unfamiliar."),
      pool.failure && !pool.no_room && h("span.bad.small", "A member has failed to ship."));
  };
  show($("pools"), fleet && place.view !== "sensors" && (fleet.pools.length > 1 || !chosen(fleet)) && fleet.pools.map(card));
  show($("tabs"), fleet && (fleet.admin || place.view !== "fleet") && Object.entries(TABS).slice(0, fleet.pool ? undefined : 2).map(([view, title]) =>
    h("a", link({ view }), { "aria-current": view === place.view && "page" }, title)));
}
