// The dialog that adds or edits one reply.
import { confirmed, openDialog } from "./dialogs.js";
import { badge, bound, button, element, field, fill, iconButton, quiet, quoted } from "./dom.js";
import { asFields, Conflict, same, save } from "./editor_saving.js";
import { pairList, textList } from "./lists.js";
import { attempt, problem } from "./problems.js";
import { saved } from "./saved.js";
import { refreshScreens } from "./server.js";
import { findReply, verdictsOn } from "./stored.js";
import { noteChange, takeBack } from "./undo.js";

const VERDICTS = { accepted: ["Right for", "good"], rejected: ["Wrong for", "bad"], written: ["Written for", ""] };

// A draft has the form's `fields`, those fields `before` any typing, `isNew`, any `lesson`, and what was last `sent`.
const state = saved("editor", { draft: null });

function start(reply, details) {
  state.draft = { fields: asFields(reply), before: asFields(reply), ...details };
  return reopenEditor();
}

export async function editReply(id) {
  const reply = await findReply(id);
  if (reply) return void start(reply, { isNew: false });
  refreshScreens();
  throw new Error("Someone has deleted this reply meanwhile. History can bring it back.");
}

/** Add a reply, and resolve to it or to null. A `lesson` has the rest of a `correction`, and any `turn` for it. */
export const writeReply = (fields = { questions: [""] }, lesson = null) => start(fields, { isNew: true, lesson });

function feedbackList(id) {
  const list = element("div", {}, quiet("Loading…"));
  const outcome = element("div");
  const remove = (verdict) =>
    attempt(outcome, async () => {
      const revision = await takeBack({ feedback: [verdict.id] });
      noteChange(`Removed the feedback on ${quoted(verdict.message)}`, { revisions: [revision] });
      await load();
      refreshScreens();
    });
  const row = (verdict, index) =>
    element(
      "li.list-row",
      {},
      element("p.grows", {}, badge(...VERDICTS[verdict.verdict]), " ", element("span.text", {}, verdict.message)),
      iconButton("delete", `Remove feedback ${index + 1}`, () => remove(verdict)),
    );
  const load = () =>
    verdictsOn(id).then(
      (verdicts) => fill(list, verdicts.length ? element("ul.stack.tight", {}, verdicts.map(row)) : quiet("None yet.")),
      (error) => fill(list, problem(error, load)),
    );
  load();
  const hint = quiet("What people have said of this reply. Removing a piece takes effect at once.");
  return element("fieldset.stack.tight", { tabIndex: -1 }, element("legend", {}, "Feedback"), hint, list, outcome);
}

function conflictNotice({ theirs }, text) {
  const keepBoth = () => {
    text.value += `\n\n${theirs.text}`;
    text.dispatchEvent(new Event("input"));
    text.focus();
  };
  const content = theirs
    ? [
        element("strong", {}, "A colleague has changed this reply meanwhile, to:"),
        theirs.text && element("p.text.theirs", { tabIndex: 0 }, theirs.text),
        ...theirs.metadata.map(({ name, value }) => element("p.text.theirs", {}, `${name}: ${value}`)),
        element("p", {}, "Your draft is still above. Saving again replaces theirs, which stays in History."),
        theirs.text && element("div", {}, button("Put their text below mine", keepBoth)),
      ]
    : [
        element("strong", {}, "A colleague has deleted this reply meanwhile."),
        element("p", {}, "Your draft is still above. Saving again adds it as a new reply."),
      ];
  return element("div.notice.warn.stack.tight", { role: "alert" }, content);
}

function controls({ fields, isNew }, text) {
  const placeholders =
    "A placeholder such as {name} must be filled in before it is sent; {name|there} falls back on “there”.";
  return [
    field("Reply", text, `What the customer reads. ${placeholders}`),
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
      hint: 'To filter on, such as a team or a language. Write several values as ["en", "de"].',
    }),
    isNew
      ? field(
          "Id",
          bound("input", fields, "id", { maxLength: 200 }),
          "Optional. Programs know the reply by it, and it cannot be changed later.",
        )
      : quiet("Id: ", element("code", {}, fields.id)),
    !isNew && feedbackList(fields.id),
  ];
}

/** Show the draft, if there is one, as after a reload. Resolves to the saved reply, or to null. */
export function reopenEditor() {
  const { draft } = state;
  if (!draft) return null;
  let reply = null;
  const outcome = element("div");
  const text = bound("textarea.roomy", draft.fields, "text", { required: true, autofocus: true, rows: 4 });
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(outcome, async () => {
      try {
        reply = await save(draft, outcome);
      } catch (error) {
        if (!(error instanceof Conflict)) throw error;
        return fill(outcome, conflictNotice(error, text));
      }
      if (!reply) return;
      dialog.close();
      refreshScreens();
    });
  };
  const mayClose = () =>
    outcome.ariaBusy !== "true" &&
    (same(draft.fields, draft.before) ||
      confirmed("Discard this draft?", quiet("What you typed here is not saved."), "Discard"));
  const footer = element(
    "div.stack.tight.footer",
    {},
    outcome,
    element("div.row.end", {}, element("button.primary", {}, "Save reply")),
  );
  const form = element("form.stack", { onsubmit }, controls(draft, text), footer);
  const dialog = openDialog(draft.isNew ? "New reply" : "Edit reply", form, { look: "drawer", mayClose });
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      state.draft = null;
      resolve(reply);
    }),
  );
}
