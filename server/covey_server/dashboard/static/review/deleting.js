// What "Delete all" would delete: its filter in words, and the coordinator's own count.

import { ofPool } from "../address.js";
import { call } from "../api.js";
import { count } from "../dom.js";

/**
 * @typedef {object} Filter  Times are Unix times.
 * @property {string} [label]
 * @property {boolean} [unfamiliar]
 * @property {"true" | "false"} [labelled]
 * @property {number} [since]
 * @property {number} [until]
 * @property {string} [like]
 */

/** @param {number} time */
const moment = (time) => new Date(1000 * time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** @param {Filter} filter */
function inWords({ label, unfamiliar, labelled, since, until, like }) {
  const parts = [
    label && `“${label.replaceAll("`", "'")}”`,
    unfamiliar && "unfamiliar",
    labelled && (labelled === "true" ? "labelled" : "not labelled"),
    since && `from ${moment(since)}`,
    until && `before ${moment(until)}`,
    like && `near duplicates of answer ${like}`,
  ].filter(Boolean);
  return parts.length ? `Filter: ${parts.join(", ")}.` : "No filter is set.";
}

/**
 * A browser gives a half-typed date as no date at all, which would widen the filter in silence.
 * @param {HTMLFormElement} form
 */
export function unfinishedDate(form) {
  const field = [...form.querySelectorAll("input")].find((input) => !input.validity.valid);
  const name = field?.closest("label")?.textContent?.trim();
  return field && `“${name}” needs a whole date and a time, such as 00:00. Finish it or clear it.`;
}

/**
 * @param {Filter} filter
 * @param {number} newest  Answers from this time on came after the admin looked, and stay.
 * @returns {Promise<{path: string, deleted: number, text: string}>}
 */
export async function planDeletion(filter, newest) {
  const query = new URLSearchParams(Object.entries({ ...filter, until: newest }).map(([key, value]) => [key, String(value)]));
  /** @type {{labelled: number, unlabelled: number}} */
  const { labelled, unlabelled } = await call(ofPool(`v1/admin/dashboard/count?${query}`));
  const deleted = filter.labelled === "true" ? labelled : unlabelled;
  const fate = filter.labelled === "true"
    ? `It deletes ${count(deleted, "answer")}, with their labels.`
    : `It deletes ${count(deleted, "answer")}: those that fit, on every page, unless they have a label${labelled ? ` (${labelled} do)` : ""}.`;
  return { path: `v1/admin/history?${query}`, deleted, text: `${inWords(filter)} ${fate}` };
}
