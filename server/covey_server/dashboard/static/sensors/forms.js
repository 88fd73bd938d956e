// The dialogs' forms: each shows the coordinator's refusal in place, and keeps what was typed.

import { $, prose, show } from "../dom.js";

/**
 * @typedef {object} DialogForm
 * @property {(name: string) => HTMLInputElement} field
 * @property {(save: () => Promise<unknown>) => void} open  It closes once `save` succeeds.
 * @property {HTMLFormElement} element
 */

/**
 * @param {string} name  The page has `NAME-dialog`, `NAME-form` and `NAME-error`.
 * @returns {DialogForm}
 */
export function dialogForm(name) {
  const dialog = /** @type {HTMLDialogElement} */ ($(`${name}-dialog`));
  const element = /** @type {HTMLFormElement} */ ($(`${name}-form`));
  dialog.addEventListener("close", () => dialog.open || element.reset()); // it may hold a password
  return {
    element,
    field: (field) => /** @type {HTMLInputElement} */ (element.elements.namedItem(field)),
    open(save) {
      show($(`${name}-error`));
      element.onsubmit = async (event) => {
        event.preventDefault();
        if (element.ariaBusy === "true") return;
        element.ariaBusy = "true";
        show($(`${name}-error`));
        await save().then(() => dialog.close(), (error) => show($(`${name}-error`), prose(error.message)));
        element.ariaBusy = null;
      };
      dialog.showModal();
    },
  };
}
