// The dialog that adds or edits one reply.
import { call, callExactly, patchReply, replyPath } from "./api.js";
import { confirmed, openDialog } from "./dialogs.js";
import { bound, checkbox, element, field, fill, quiet, toast } from "./dom.js";
import { lastFeedback, teach } from "./feedback.js";
import { isFilled, pairList, readValue, textList, writeValue } from "./lists.js";
import { attempt } from "./problems.js";
import { saved } from "./saved.js";
import { refreshScreens } from "./server.js";

// A draft has the form's `fields`, those fields `before` any typing, `isNew`, and a `path` or `feedback` for `teach`.
const state = saved("editor", { draft: null });
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

// Each name in single braces is a placeholder, unless it is among the fields' `literal` names.
const NAME_IN_BRACES = /(?<!\{)\{([\p{L}_][\p{L}\p{N}_]{0,39})\}(?!\})/gu;
const namesInBraces = (text) => [...new Set([...text.matchAll(NAME_IN_BRACES)].map(([, name]) => name))];
const blanksOf = ({ text, literal }) => namesInBraces(text).filter((name) => !literal.includes(name));

function start({ id = "", text = "", questions = [], counterexamples = [], metadata = {}, blanks }, details) {
  const pairs = Object.entries(metadata).map(([name, value]) => ({ name, value: writeValue(value) }));
  const literal = blanks ? namesInBraces(text).filter((name) => !blanks.includes(name)) : [];
  const fields = { id, text, literal, questions, counterexamples, metadata: pairs };
  state.draft = { fields, before: structuredClone(fields), ...details };
  return reopenEditor();
}

/** Edit a stored reply. `metadata` names its tenant. */
export async function editReply(id, metadata) {
  const path = await replyPath(id, metadata);
  start(await callExactly("GET", path), { isNew: false, path });
}

/** Add a reply that starts with `fields`. Once it is saved, `feedback` is sent. Resolves to it, or to null. */
export const writeReply = (fields = { questions: [""] }, feedback = null) => start(fields, { isNew: true, feedback });

function readMetadata(pairs) {
  const filled = pairs.filter(({ name, value }) => name || value);
  const metadata = Object.fromEntries(filled.map(({ name, value }) => [name, readValue(value)]));
  if (Object.keys(metadata).length < filled.length)
    throw new Error("Two metadata fields have the same name. Rename or remove one.");
  return metadata;
}

async function isTaken(id, metadata) {
  try {
    return Boolean(await call("GET", await replyPath(id, metadata)));
  } catch (error) {
    if (error.status === 404) return false;
    throw error;
  }
}

/** Adding replaces the reply with the same id, so the id must be a free one. */
async function freeId({ id, text }, metadata) {
  if (isFilled(id)) {
    if (await isTaken(id.trim(), metadata))
      throw new Error(`The pool already has a reply with the id “${id.trim()}”. Choose another id.`);
    return id.trim();
  }
  const words = text.toLowerCase().match(/[\p{L}\p{M}\p{N}]{1,12}/gu) ?? ["reply"];
  const stem = words.slice(0, 4).join("-");
  let candidate = stem;
  for (let number = 2; await isTaken(candidate, metadata); number++) candidate = `${stem}-${number}`;
  return candidate;
}

async function add({ fields }) {
  const metadata = readMetadata(fields.metadata);
  const reply = {
    text: fields.text,
    blanks: blanksOf(fields),
    questions: fields.questions.filter(isFilled),
    counterexamples: fields.counterexamples.filter(isFilled),
    metadata,
    id: await freeId(fields, metadata),
  };
  const { skipped } = await call("POST", "v1/replies", { replies: [reply] });
  if (Object.keys(skipped).length) throw new Error("Its metadata says that it is not approved, so it was not saved.");
  return reply;
}

/** The list as it was edited here, with what others have added to it or removed from it meanwhile. */
function merged(edited, before, current) {
  const kept = edited.filter((text) => isFilled(text) && (current.includes(text) || !before.includes(text)));
  return [...kept, ...current.filter((text) => !before.includes(text) && !edited.includes(text))];
}

/** Sends only what was changed here, so that no other field can be lost. */
async function update({ fields, before, path }) {
  const current = await callExactly("GET", path);
  const changes = fields.text === before.text ? {} : { text: fields.text };
  if (changes.text && ![before.text, fields.text].includes(current.text)) {
    before.text = current.text;
    throw new Error(`Someone has changed this reply to “${current.text}”. Save again to replace that with yours.`);
  }
  if (!same(blanksOf(fields), blanksOf(before))) changes.blanks = blanksOf(fields);
  for (const name of ["questions", "counterexamples"]) {
    if (!same(fields[name], before[name])) changes[name] = merged(fields[name], before[name], current[name]);
  }
  if (!same(fields.metadata, before.metadata)) {
    const notIn = (pairs) => (pair) => !pairs.some((other) => same(pair, other));
    readMetadata(fields.metadata); // refuses a duplicate name
    for (const { name } of before.metadata.filter(notIn(fields.metadata))) delete current.metadata[name];
    changes.metadata = { ...current.metadata, ...readMetadata(fields.metadata.filter(notIn(before.metadata))) };
  }
  return Object.keys(changes).length ? patchReply(path, current, changes) : current;
}

function controls({ fields, isNew }) {
  const placeholders = element("div.row");
  const placeholder = (name) =>
    checkbox(`{${name}} is a placeholder`, !fields.literal.includes(name), (checked) => {
      fields.literal = checked ? fields.literal.filter((other) => other !== name) : [...fields.literal, name];
    });
  const onchanged = () => fill(placeholders, namesInBraces(fields.text).map(placeholder));
  const text = bound("textarea.roomy", fields, "text", { required: true, autofocus: true, rows: 4, onchanged });
  onchanged();
  return [
    field("Reply", text, "What the customer reads. Write {name} for a placeholder that is filled in before sending."),
    placeholders,
    textList(fields.questions, {
      title: "Example questions",
      noun: "Question",
      hint: "Messages that should get this reply. Give several phrasings; Enter starts the next.",
      enterAdds: true,
    }),
    textList(fields.counterexamples, {
      title: "Counterexamples",
      noun: "Counterexample",
      hint: "Messages that look alike but must not get this reply.",
      enterAdds: true,
    }),
    pairList(fields.metadata, {
      title: "Metadata",
      noun: "Field",
      hint: 'To filter on, such as a team or a language. A value is text, or JSON such as 2, true or ["a", "b"].',
    }),
    isNew
      ? field(
          "Id",
          bound("input", fields, "id", { maxLength: 200 }),
          "Optional. Programs know the reply by it, and it cannot be changed later.",
        )
      : quiet("Id: ", element("code", {}, fields.id)),
  ];
}

/** Show the draft, if there is one, as after a reload. Resolves to the saved reply, or to null. */
export function reopenEditor() {
  const { draft } = state;
  if (!draft) return null;
  let reply = null;
  const outcome = element("div");
  const save = async () => {
    reply = await (draft.isNew ? add(draft) : update(draft));
    dialog.close();
    toast(`Saved ${reply.id}.`);
    if (draft.feedback) await attempt(lastFeedback, () => teach(draft.feedback));
    refreshScreens();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(outcome, save);
  };
  const mayClose = () =>
    same(draft.fields, draft.before) ||
    confirmed("Discard this draft?", quiet("What you typed here is not saved."), "Discard");
  const footer = element(
    "div.stack.tight.footer",
    {},
    outcome,
    element("div.row.end", {}, element("button.primary", {}, "Save reply")),
  );
  const form = element("form.stack", { onsubmit }, controls(draft), footer);
  const dialog = openDialog(draft.isNew ? "New reply" : "Edit reply", form, { look: "drawer", mayClose });
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      state.draft = null;
      resolve(reply);
    }),
  );
}
