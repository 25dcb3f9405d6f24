// Saving the editor's draft, so that neither a colleague's work nor a lost answer costs anything.
import { quoted } from "./dom.js";
import { isFilled, readValue, writeValue } from "./lists.js";
import { findReply, patchReply } from "./stored.js";
import { isWanted, teach } from "./teaching.js";
import { tenantKey, tenantWhere } from "./tenant.js";
import { noteChange } from "./undo.js";

const LISTS = ["questions", "counterexamples"];

export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** Someone changed what the draft changes. `theirs` has their `text` and `metadata`, or is null for a deletion. */
export class Conflict extends Error {
  constructor(theirs) {
    super();
    this.theirs = theirs;
  }
}

/** A reply as the form holds it. The tenant is the page's, and no field. */
export function asFields({ id = "", text = "", questions = [], counterexamples = [], metadata = {} }) {
  const own = Object.entries(metadata).filter(([name]) => name !== tenantKey());
  const pairs = own.map(([name, value]) => ({ name, value: writeValue(value) }));
  return { id, text, questions: [...questions], counterexamples: [...counterexamples], metadata: pairs };
}

function readMetadata(pairs) {
  const filled = pairs.filter(({ name, value }) => name || value);
  if (!filled.every(({ name }) => isFilled(name)))
    throw new Error("A metadata field has no name. Give it one, or remove it.");
  const metadata = Object.fromEntries(filled.map(({ name, value }) => [name, readValue(value)]));
  if (Object.keys(metadata).length < filled.length)
    throw new Error("Two metadata fields have the same name. Rename or remove one.");
  return metadata;
}

function check(fields) {
  const words = (text) =>
    text
      .toLowerCase()
      .replace(/[\s.,!?。，！？]+/gu, " ")
      .trim();
  const asked = new Set(fields.questions.filter(isFilled).map(words));
  const both = fields.counterexamples.find((text) => asked.has(words(text)));
  if (both) throw new Error(`${quoted(both)} is both a question and a counterexample. Remove one of the two.`);
  readMetadata(fields.metadata);
}

async function freeId({ id, text }) {
  if (isFilled(id)) {
    if (await findReply(id.trim()))
      throw new Error(`The pool already has a reply with the id “${id.trim()}”. Choose another id.`);
    return id.trim();
  }
  const words = text.toLowerCase().match(/[\p{L}\p{M}\p{N}]{1,12}/gu) ?? ["reply"];
  const stem = words.slice(0, 4).join("-");
  let candidate = stem;
  for (let number = 2; await findReply(candidate); number++) candidate = `${stem}-${number}`;
  return candidate;
}

async function add(draft, place) {
  const { fields, lesson, sent } = draft;
  // An earlier try may have been stored, though its answer was lost. This one then replaces it.
  const earlier = sent && (await findReply(sent.id));
  const replaces = Boolean(earlier && earlier.text.trim() === sent.text.trim());
  const reply = {
    id: replaces ? earlier.id : await freeId(fields),
    text: fields.text,
    questions: fields.questions.filter(isFilled),
    counterexamples: fields.counterexamples.filter(isFilled),
    metadata: readMetadata(fields.metadata),
  };
  const correction = { where: tenantWhere(), ...lesson?.correction, reply, replaces };
  if (lesson && !(await isWanted(correction, place))) return null;
  draft.sent = reply;
  const details = {
    revisions: replaces ? [earlier.revision] : [],
    turn: lesson?.turn && { ...lesson.turn, after: reply },
  };
  await teach(correction, `Added the reply ${quoted(reply.text)}`, details);
  return reply;
}

/** The list as it was edited here, with what others have added to it or removed from it meanwhile. */
function merged(edited, before, current) {
  const kept = edited.filter((text) => isFilled(text) && (current.includes(text) || !before.includes(text)));
  return [...kept, ...current.filter((text) => !before.includes(text) && !edited.includes(text))];
}

/** Throws a Conflict, once, for a text or a value that was changed both here and by someone else. */
function checkAgainst(current, { fields, before, sent }) {
  const now = asFields(current);
  const valueIn = ({ metadata }, name) => metadata.find((pair) => pair.name === name)?.value;
  const clash = (read) => new Set([fields, before, now].map(read)).size === 3 && !(sent && read(sent) === read(now));
  const text = clash(({ text }) => text) ? now.text : null;
  const metadata = now.metadata.filter(({ name }) => clash((side) => valueIn(side, name)));
  if (!text && !metadata.length) return;
  before.text = text ?? before.text;
  before.metadata = [...before.metadata.filter(({ name }) => !valueIn({ metadata }, name)), ...metadata];
  throw new Conflict({ text, metadata });
}

/** Only what was changed here, so that no other field can be lost. */
function changesTo(current, { fields, before }) {
  const changes = fields.text === before.text ? {} : { text: fields.text };
  for (const name of LISTS) {
    if (!same(fields[name], before[name])) changes[name] = merged(fields[name], before[name], current[name]);
  }
  if (!same(fields.metadata, before.metadata)) {
    const notIn = (pairs) => (pair) => !pairs.some((other) => same(pair, other));
    const gone = before.metadata.filter(notIn(fields.metadata)).map(({ name }) => name);
    const kept = Object.entries(current.metadata).filter(([name]) => !gone.includes(name));
    changes.metadata = { ...Object.fromEntries(kept), ...readMetadata(fields.metadata.filter(notIn(before.metadata))) };
  }
  return changes;
}

async function update(draft) {
  const current = await findReply(draft.fields.id);
  if (!current) {
    draft.isNew = true;
    throw new Conflict(null);
  }
  checkAgainst(current, draft);
  const changes = changesTo(current, draft);
  if (!Object.keys(changes).length) return current;
  const wasStored = draft.sent && same(draft.sent, asFields(current));
  draft.sent = asFields({ ...current, ...changes });
  try {
    const reply = await patchReply(current, changes);
    const revisions = [...(wasStored ? [current.revision] : []), reply.revision];
    noteChange(`Edited the reply ${quoted(reply.text)}`, { revisions });
    return reply;
  } catch (error) {
    if (error.status === 412) return update(draft); // it has changed in this very moment
    throw error;
  }
}

/** Resolves to the saved reply, or to null if its side effects were not wanted. Progress is shown in `place`. */
export function save(draft, place) {
  check(draft.fields);
  return draft.isNew ? add(draft, place) : update(draft);
}
