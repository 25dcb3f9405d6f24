// Modal dialogs. The browser keeps the focus inside one, and hands it back afterwards.
import { button, element, iconButton, withKey } from "./dom.js";

/** Opens a dialog, which is removed when it closes. `mayClose` can hold it open against Escape and the close button. */
export function openDialog(title, content, { look = "", mayClose = () => true } = {}) {
  const dismiss = async () => (await mayClose()) && dialog.close();
  const top = element("div.row.spread", {}, element("h2", {}, title), iconButton("close", "Close", dismiss));
  const dialog = element(`dialog.${look}`, { ariaLabel: title }, element("div.stack", {}, top, content));
  dialog.onkeydown = (event) => {
    if (event.key !== "Escape" || event.isComposing) return;
    event.stopPropagation();
    event.preventDefault(); // not the cancel event, which a second Escape would force through
    dismiss();
  };
  const opener = document.activeElement;
  dialog.addEventListener("close", () => {
    dialog.remove();
    if (document.activeElement !== document.body) return;
    // The screen has been redrawn meanwhile.
    (withKey(document, opener.dataset.key) ?? document.querySelector("h1"))?.focus({ preventScroll: true });
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Asks before a step that is hard to take back. Resolves to whether the answer was `action`. */
export function confirmed(title, content, action, { refusal = "Keep it", tone = "danger", look } = {}) {
  const keep = Object.assign(
    button(refusal, () => dialog.close()),
    { autofocus: true },
  );
  const buttons = element(
    "div.row.end",
    {},
    keep,
    button(action, () => dialog.close("yes"), tone),
  );
  const dialog = openDialog(title, [content, buttons], { look });
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}
