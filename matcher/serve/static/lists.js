// Editors for a list of texts and for names with values. Each edits the array that it is given, in place.
import { parseJson } from "./api.js";
import { bound, button, element, fill, icon, iconButton, plural, quiet } from "./dom.js";

/**
 * `controls(index, label)` draws one item, and `blank()` makes a new one. With `enterAdds`, Enter does that too.
 * With `splits`, the items are texts, and a paste of several lines can be made several.
 */
export function listEditor(items, { title, hint, noun, controls, blank, enterAdds, splits, onchanged }) {
  const rows = element("div.stack.tight");
  const row = (_, index) => {
    const label = `${noun} ${index + 1}`;
    const remove = () => {
      items.splice(index, 1);
      draw();
      if (!items.length) adder.focus();
      onchanged?.();
    };
    return element(
      "div.list-row",
      {},
      controls(index, label),
      iconButton("close", `Remove ${label.toLowerCase()}`, remove),
    );
  };
  const offer = element("div", { role: "status" });
  const draw = () => {
    fill(rows, items.map(row));
    fill(offer);
  };
  const linesOf = (index) =>
    items[index]
      .split("\n")
      .map((line) => line.trim())
      .filter(isFilled);
  const split = (index) => {
    items.splice(index, 1, ...linesOf(index));
    draw();
    rows.children[index]?.querySelector("textarea").focus();
    onchanged?.();
  };
  rows.oninput = ({ inputType, target }) => {
    if (!splits || (inputType !== "insertFromPaste" && !offer.firstChild)) return;
    const index = [...rows.children].indexOf(target.parentElement);
    const count = linesOf(index).length;
    const action = button(`Split into ${plural(count, noun.toLowerCase())}`, () => split(index));
    fill(offer, count > 1 && element("div.notice.row.spread", {}, `${noun} ${index + 1} has ${count} lines.`, action));
  };
  const add = () => {
    items.push(blank());
    draw();
    rows.lastChild.querySelector("input, textarea").focus();
  };
  rows.onkeydown = (event) => {
    if (!enterAdds || event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (!event.target.matches("textarea")) return;
    event.preventDefault();
    add();
  };
  const adder = button([icon("add"), `Add ${noun.toLowerCase()}`], add, "plain");
  draw();
  return element(
    "fieldset.stack.tight",
    {},
    element("legend", {}, title),
    hint && quiet(hint),
    rows,
    offer,
    element("div", {}, adder),
  );
}

export const textList = (texts, options) =>
  listEditor(texts, {
    ...options,
    splits: true,
    blank: () => "",
    controls: (index, label) =>
      bound("textarea", texts, index, { ariaLabel: label, rows: 1, onchanged: options.onchanged }),
  });

/** `pairs` holds {name, value}, both as typed. */
export const pairList = (pairs, options) =>
  listEditor(pairs, {
    ...options,
    blank: () => ({ name: "", value: "" }),
    controls: (index, label) =>
      ["name", "value"].map((part) =>
        bound("input", pairs[index], part, {
          ariaLabel: `${label} ${part}`,
          placeholder: part,
          onchanged: options.onchanged,
        }),
      ),
  });

export const isFilled = (text) => text.trim() !== "";

/** A typed value is JSON if it can be, as 2 or ["a", "b"], and else text. 1.10 is text: as a number it would change. */
export function readValue(typed) {
  try {
    const isAltered = typeof JSON.parse(typed) === "number" && !/^-?\d+$/.test(typed) && String(+typed) !== typed;
    return isAltered ? typed : parseJson(typed);
  } catch {
    return typed;
  }
}

/** The inverse of `readValue`. Text that would be misread, or that an input cannot hold, is quoted. */
export const writeValue = (value) =>
  typeof value === "string" && readValue(value) === value && !/[\r\n]/.test(value) ? value : JSON.stringify(value);
