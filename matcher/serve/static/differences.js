// What a change did, or would do, to a reply: the old beside the new.
import { element, plural, quiet } from "./dom.js";
import { writeValue } from "./lists.js";

const MOST_LINES = 10;
const NOUNS = { questions: "Question", counterexamples: "Counterexample", metadata: "Metadata" };

const line = (tag, label, text) =>
  element(`p.difference.${tag}`, {}, element("span", {}, label), element(`${tag}.text`, {}, text));

export const oldAndNew = (before, after, labels = ["Before", "After"]) =>
  element("div.stack.tight", {}, before && line("del", labels[0], before), after && line("ins", labels[1], after));

const itemsOf = (value = []) =>
  Array.isArray(value) ? value : Object.entries(value).map(([name, inner]) => `${name}: ${writeValue(inner)}`);

/** Each has some of a reply's fields, or is null where the reply is not there. */
export function replyDifferences(before, after) {
  const lines = Object.entries(NOUNS).flatMap(([name, noun]) => {
    const [had, has] = [before, after].map((fields) => new Set(itemsOf(fields?.[name])));
    const only = (own, others) => [...own].filter((text) => !others.has(text));
    return [...only(had, has).map((text) => ["del", noun, text]), ...only(has, had).map((text) => ["ins", noun, text])];
  });
  const shown = lines.slice(0, MOST_LINES);
  return element(
    "div.stack.tight",
    {},
    before?.text && line("del", after ? "Before" : "Deleted", before.text),
    after?.text && line("ins", before ? "After" : "New", after.text),
    shown.map(([tag, noun, text]) => line(tag, `${tag === "ins" ? "+" : "−"} ${noun}`, text)),
    lines.length > MOST_LINES && quiet(`And ${plural(lines.length - MOST_LINES, "more line")}.`),
  );
}
