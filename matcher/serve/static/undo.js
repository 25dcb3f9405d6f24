// Undo: the changes that were made in this tab, of which the last is named and can be taken back.
import { saved } from "./saved.js";
import { tenantName } from "./tenant.js";

const state = saved("undo", { changes: [] });

/** Make a stored change known. `label` says what was done, and `revision` is from the server's answer. */
export function noteChange(label, revision) {
  state.changes.push({ label, revision, tenant: tenantName() });
}
