// Undo: the changes that were made in this tab, of which the last is named and can be taken back.
import { call, callLong } from "./api.js";
import { button, element, fill, icon, showProgress } from "./dom.js";
import { attempt } from "./problems.js";
import { saved } from "./saved.js";
import { canEdit, refreshScreens } from "./server.js";
import { onTenantChange, tenantName, tenantWhere } from "./tenant.js";

const KEPT = 50;
const state = saved("undo", { changes: [], undone: "" });
const lastChange = () => state.changes.findLast(({ tenant }) => tenant === tenantName());

/** Gets a "made" and an "undone" event, whose detail is the change. */
export const edits = new EventTarget();

/**
 * Make a stored change known. `label` says what was done. It is taken back by its `revisions` and the ids of its
 * `feedback`, or else by posting `reversal`, a {path, body}. Any other fields are for the listeners of `edits`.
 */
export function noteChange(label, details) {
  const change = { label, tenant: tenantName(), ...details };
  Object.assign(state, { changes: [...state.changes, change].slice(-KEPT), undone: "" });
  fill(outcome);
  edits.dispatchEvent(new CustomEvent("made", { detail: change }));
  drawUndo();
}

/** Take back what some revisions or pieces of feedback did. Resolves to the revision that this makes. */
export const takeBack = async ({ revisions, feedback }, onprogress) =>
  (await callLong("POST", "undo", { revisions, feedback, where: tenantWhere() }, onprogress)).revision;

async function undo() {
  const change = lastChange();
  const forget = () => (state.changes = state.changes.filter((other) => other !== change));
  try {
    if (change.reversal) await call("POST", change.reversal.path, change.reversal.body);
    else await takeBack(change, showProgress(outcome, "Taking it back…"));
    forget();
    state.undone = change.label;
    edits.dispatchEvent(new CustomEvent("undone", { detail: change }));
    fill(outcome);
    refreshScreens();
  } catch (error) {
    if (error.status === 409) forget(); // it never can be, and must not block those before it
    throw error;
  } finally {
    drawUndo();
  }
}

const words = element("div", { role: "status", id: "last-change" });
const outcome = element("div");
const undoButton = button([icon("undo"), "Undo"], () => attempt(outcome, undo));
undoButton.setAttribute("aria-describedby", words.id);
const bar = element("div.notice.row.spread", { tabIndex: -1 }, words, undoButton);

export const undoBar = element("section.stack.tight", { ariaLabel: "Your last change", hidden: true }, bar, outcome);

export function drawUndo() {
  const change = lastChange();
  undoBar.hidden = !canEdit() || !(change || state.undone || outcome.firstChild);
  fill(
    words,
    state.undone && element("p", {}, element("strong", {}, "Taken back: "), state.undone),
    change && element("p", {}, element("strong", {}, "Last change: "), change.label),
    !change && !state.undone && "Nothing more to take back.",
  );
  if (!change && document.activeElement === undoButton) bar.focus();
  undoButton.hidden = !change;
}

onTenantChange(() => {
  state.undone = "";
  fill(outcome);
});
