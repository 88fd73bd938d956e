// Building and updating the page. Data only ever becomes text nodes and attribute values.

const SVG_TAGS = new Set(["svg", "g", "path", "line", "circle", "rect", "text", "title"]);

export const $ = (id) => document.getElementById(id);

/** h("p.quiet", {title: "…"}, "text", child). Empty attributes and children are left out. */
export function h(name, ...parts) {
  const [tag, ...classes] = name.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) node.setAttribute("class", classes.join(" "));
  for (const part of parts.flat(Infinity).filter(present)) {
    if (part.constructor !== Object) node.append(part);
    else for (const [key, value] of Object.entries(part)) set(node, key, value);
  }
  return node;
}

const present = (value) => value != null && value !== false;

function set(node, key, value) {
  if (key === "onclick") node.onclick = value;
  else if (present(value)) node.setAttribute(key, value);
}

/** Make these the node's children, changing only what differs, so focus and selection stay. */
export function show(parent, ...children) {
  const wanted = [...h("div", children).childNodes];
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName || old.dataset?.key !== node.dataset?.key) old.replaceWith(node);
    else update(old, node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, node) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  old.onclick = node.onclick;
  show(old, [...node.childNodes]);
}

export const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
export const number = (value, digits = 3) =>
  value.toLocaleString("en", Math.abs(value) >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
export const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;
export const empty = (...parts) => h("p.empty", h("span", parts));

export function ago(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [];
  return size ? `${Math.floor(seconds / size)} ${unit} ago` : "just now";
}

/** A message of the coordinator's, whose `commands` are between backticks. */
export const prose = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", part) : part));
