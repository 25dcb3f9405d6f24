// Editors for a list of texts and for names with values. Each edits the array that it is given, in place.
import { parseJson } from "./api.js";
import { bound, button, element, fill, icon, iconButton, quiet } from "./dom.js";

/** `controls(index, label)` draws one item, and `blank()` makes a new one. With `enterAdds`, Enter does that too. */
export function listEditor(items, { title, hint, noun, controls, blank, enterAdds, onchanged }) {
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
  const draw = () => fill(rows, items.map(row));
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
    element("div", {}, adder),
  );
}

export const textList = (texts, options) =>
  listEditor(texts, {
    ...options,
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

/** A typed value is JSON if it can be, as 2 or ["a", "b"], and else text. */
export function readValue(typed) {
  try {
    return parseJson(typed);
  } catch {
    return typed;
  }
}

/** The inverse of `readValue`. Text that would be misread, or that an input cannot hold, is quoted. */
export const writeValue = (value) =>
  typeof value === "string" && readValue(value) === value && !/[\r\n]/.test(value) ? value : JSON.stringify(value);
