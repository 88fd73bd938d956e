// Which pool and which view the page shows. The address holds both.

const VIEWS = ["fleet", "sensors", "review", "history"];

function read() {
  const query = new URLSearchParams(location.search);
  const view = query.get("view");
  return { pool: query.get("pool") || null, view: VIEWS.includes(view) ? view : "fleet", like: query.get("like") || null };
}

/** A null pool is the default one. `like` narrows the history to one answer's near duplicates. */
export let place = read();

function follow() {
  const before = place;
  place = read();
  if (JSON.stringify(place) !== JSON.stringify(before)) dispatchEvent(new CustomEvent("moved", { detail: before }));
}

/** The attributes of an <a> that leads to this place with some changes. */
export function link(changes) {
  const parts = Object.entries({ ...place, like: null, ...changes }).filter(([key, value]) => value && !(key === "view" && value === "fleet"));
  const href = parts.length ? `?${new URLSearchParams(parts)}` : "./";
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (new URL(href, location).href !== location.href) history.pushState(null, "", href);
    follow();
  };
  return { href, onclick };
}

/** One of a pool's own routes, for the chosen pool. */
export const ofPool = (path) =>
  place.pool ? path.replace(/^v1\/(admin\/)?/, (start) => `${start}pools/${encodeURIComponent(place.pool)}/`) : path;

addEventListener("popstate", follow);
