// The page's one dialog, which asks before a voice is added to, renamed, deleted or hidden.

import { byId, setText } from "./dom.js";

export const isAsking = () => byId("dialog").open;

/**
 * Resolves to null if the person declines, and otherwise to the text of the dialog's field.
 * The field shows only if `value` is given.
 */
export function ask({ title, message, action, value, error = "" }) {
  const [dialog, field] = [byId("dialog"), byId("dialog-field")];
  setText("dialog-title", title);
  setText("dialog-message", message);
  setText("dialog-accept", action);
  Object.assign(field, { hidden: value === undefined, value: value ?? "" });
  byId("dialog-cancel").onclick = () => dialog.close();
  dialog.returnValue = "";
  dialog.showModal();
  setText("dialog-error", error);
  field.select();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? field.value : null);
  });
}
