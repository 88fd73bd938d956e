// Asking about one input, and showing each member's vote beside the ensemble's.

import { ofPool } from "./address.js";
import { answerView } from "./answer.js";
import { whyView } from "./answers/why.js";
import { call } from "./api.js";
import { $, empty, h, number, percent, prose, show } from "./dom.js";
import { notice, untilChange } from "./messages.js";
import { soundView } from "./sound.js";

const SPARE_SECONDS = 15; // beyond the coordinator's own deadline

let fleet = null;
let shownFor = null;
let columns = null;
let samplesDue = Infinity;
let asking = new AbortController();
let dropped = null;

export function drawAsk(state) {
  const { pool, admin } = (fleet = state);
  const key = `${pool.version} ${admin}`;
  if (key !== shownFor) {
    clear();
    shownFor = key;
    columns = pool.input.fields.length ? pool.input.fields : null;
    $("file").accept = pool.input.accept;
    $("drop").hidden = Boolean(columns);
    $("row").hidden = !columns;
    show($("noun"), pool.input.noun);
    $("cells").replaceChildren(...(columns ?? []).map(({ name, categories }) => h("label", name, categories
      ? h("select", categories.map((value) => h("option", { value }, value)))
      : h("input", { inputmode: "decimal", required: "" }))));
    show($("samples"), pool.scored && !admin && h("p.quiet.small", "Sign in to pick from the pool's own samples."));
    samplesDue = admin ? 0 : Infinity;
  }
  if (performance.now() >= samplesDue) loadSamples(key);
}

function clear() {
  shownFor = null;
  begin();
  for (const id of ["cells", "samples"]) show($(id));
}

async function loadSamples(key) {
  samplesDue = Infinity;
  const samples = await call(ofPool("v1/admin/dashboard/samples")).catch((error) => error);
  if (key !== shownFor || samples.code === "dropped") return;
  if (samples instanceof Error) samplesDue = performance.now() + 2000;
  show($("samples"), samples instanceof Error
    ? h("p.bad.small", prose(`The samples did not load. ${samples.message} Trying again.`))
    : h("div.samples", samples.map(sampleButton)));
}

function sampleButton({ truth, fields: row, file, thumbnail }, index) {
  const src = thumbnail && `data:image/png;base64,${thumbnail}`;
  const onclick = () => {
    if (!row) {
      const [signal, body] = [begin(), Uint8Array.from(atob(file), (c) => c.charCodeAt(0))];
      const whole = (dropped = URL.createObjectURL(new Blob([body])));
      return ask(signal, { body }, h("img", { src: whole }).decode().then(() => whole, () => src), truth);
    }
    fields().forEach((field, i) => (field.value = row[columns[i].name]));
    askRow(truth);
  };
  return src
    ? h("button.sample", { onclick, title: truth }, h("img", { src, alt: `Sample: ${truth}` }))
    : h("button.small", { onclick }, `Sample ${index + 1}`);
}

const fields = () => [...$("cells").querySelectorAll("input, select")];

function askRow(truth) {
  ask(begin(), { json: Object.fromEntries(fields().map((field, i) => [columns[i].name, field.value])) }, null, truth);
}

const showNothing = () => show($("answer"), empty("Each member's vote appears here, beside the ensemble's."));

/** End the question before, whatever stage it is at. The signal tells when this one is ended. */
function begin() {
  asking.abort();
  URL.revokeObjectURL(dropped);
  untilChange("answer", null);
  showNothing();
  asking = new AbortController();
  return asking.signal;
}

async function askFile(file, isFolder = false) {
  if (!file || columns || !shownFor || $("fleet").hidden) return;
  const signal = begin();
  const refuse = (why) => signal.aborted || show($("answer"), notice("bad", `${file.name} ${why}`));
  const mib = (bytes) => `${number(bytes / 2 ** 20)} MiB`;
  if (isFolder) return refuse(`is a folder. Give one ${fleet.pool.input.noun} at a time, or use \`covey predict\`.`);
  if (!file.size) return refuse("is empty.");
  if (file.size > fleet.max_body_bytes) return refuse(`has ${mib(file.size)}, and the limit is ${mib(fleet.max_body_bytes)}. Send a smaller one.`);
  showProgress("Reading the file…");
  const body = await file.arrayBuffer().catch(() => null);
  if (!body) return refuse("could not be read. Is it a file, and still there?");
  if (signal.aborted) return;
  const src = (dropped = URL.createObjectURL(file));
  // The coordinator reads formats that the browser cannot draw.
  ask(signal, { body }, h("img", { src }).decode().then(() => src, () => null));
}

const showProgress = (text, value) =>
  show($("answer"), h("div.waiting", h("p.small.quiet", text), h("progress.info", { value, "aria-label": text })));

async function ask(signal, request, picture, truth) {
  const progress = (share) => {
    if (signal.aborted) return;
    if (share < 1) showProgress(`Sending, ${percent(share, 0)}`, share);
    else showProgress("Waiting for the votes…");
  };
  progress(request.body ? 0 : 1);
  const options = { ...request, signal, progress: request.body && progress, seconds: fleet.timeout + SPARE_SECONDS };
  try {
    const answer = await call(ofPool("v1/predict?explain=true&top=3&mode=all&summary=true"), options);
    const sound = answer.playable && Uint8Array.from(atob(answer.playable), (c) => c.charCodeAt(0));
    const view = answerView(answer, answer.thumbnail ? `data:image/png;base64,${answer.thumbnail}` : await picture, truth);
    if (!signal.aborted) show($("answer"), view, soundView(answer, sound, signal), whyView(answer));
  } catch (error) {
    if (signal.aborted) return;
    show($("answer"), notice("bad", error.message));
    if (!error.status || error.status === 409 || (error.status >= 429 && error.status !== 504)) untilChange("answer", showNothing);
  }
}

export function setUpAsk() {
  $("file").onchange = ({ target }) => {
    askFile(target.files[0]);
    target.value = "";
  };
  $("row").onsubmit = (event) => {
    event.preventDefault();
    askRow();
  };
  addEventListener("forget", clear);
  addEventListener("paste", (event) => askFile(event.clipboardData.files[0]));
  // Anywhere on the page: a near miss would otherwise replace the dashboard with the picture.
  for (const name of ["dragover", "dragleave", "drop"]) {
    addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      $("drop").classList.toggle("over", name === "dragover");
      if (name === "drop") askFile(event.dataTransfer.files[0], event.dataTransfer.items[0]?.webkitGetAsEntry()?.isDirectory);
    });
  }
}
