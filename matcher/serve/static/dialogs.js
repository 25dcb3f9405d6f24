// Modal dialogs. The browser keeps the focus inside one, and hands it back afterwards.
import { button, element, iconButton } from "./dom.js";

/** Opens a dialog, which is removed when it closes. `mayClose` can hold it open against Escape and the close button. */
export function openDialog(title, content, { look = "", mayClose = () => true } = {}) {
  const dismiss = async () => (await mayClose()) && dialog.close();
  const top = element("div.row.spread", {}, element("h2", {}, title), iconButton("close", "Close", dismiss));
  const dialog = element(`dialog.${look}`, { ariaLabel: title }, element("div.stack", {}, top, content));
  dialog.onkeydown = (event) => {
    if (event.key !== "Escape" || event.isComposing) return;
    event.preventDefault(); // not the cancel event, which a second Escape would force through
    dismiss();
  };
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Asks before something that cannot be undone. Resolves to whether the answer was `action`. */
export function confirmed(title, content, action) {
  const keep = Object.assign(
    button("Keep it", () => dialog.close()),
    { autofocus: true },
  );
  const buttons = element(
    "div.row.end",
    {},
    keep,
    button(action, () => dialog.close("yes"), "danger"),
  );
  const dialog = openDialog(title, [content, buttons]);
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}
