// Where events go: the MQTT broker, and a webhook.

import { act } from "../api.js";
import { $, h, prose, show } from "../dom.js";
import { once } from "../messages.js";
import { dialogForm } from "./forms.js";
import { change } from "./site.js";

/** @import {Output, Site} from "./site.js" */

const KINDS = [
  { kind: "mqtt", title: "MQTT broker", example: "mqtt://user:password@homeassistant.local", purpose: "Home Assistant finds the sensors there by itself." },
  { kind: "webhook", title: "Webhook", example: "https://example.org/hook", purpose: "It gets each event as JSON." },
];

const form = dialogForm("output");

/** @param {typeof KINDS[number]} kind */
function editOutput({ kind, title, example }) {
  show($("output-title"), title);
  form.field("url").placeholder = example;
  form.open(async () => {
    /** @type {Output} */
    const stored = await change("outputs", kind, { url: form.field("url").value.trim() });
    if (stored.problem) throw new Error(`${stored.problem} The address is stored, and covey keeps trying it.`);
  });
}

/** @param {Site} site */
export const outputsView = ({ outputs }) => h("ul.cards", KINDS.map((each) => {
  const { kind, title, purpose } = each;
  const output = outputs.find((other) => other.kind === kind);
  const remove = () => act(`Remove ${kind}`, () => change("outputs", kind).then(() => [`The ${title} was removed.`]));
  return h("li.device",
    h("div.spread", h("strong", title), output && (output.problem ? h("span.pill.bad", "failing") : h("span.pill.good", "in use"))),
    h("p.quiet.small", output?.url ?? purpose),
    h("p.bad.small", output?.problem && prose(output.problem)),
    h("div.last.actions", output?.fixed ? h("span.quiet.small", prose(`Set by \`--${kind}\`.`)) : [
      h("button.small", { onclick: once(() => editOutput(each)), "aria-label": `Set the ${title}` }, output ? "Change" : "Give its address"),
      output && h("button.small", { onclick: once(remove), "aria-label": `Remove the ${title}` }, "Remove"),
    ]));
}));
