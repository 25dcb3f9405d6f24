// The dialog that corrects a wrong answer, or a missing one.
import { openDialog } from "./dialogs.js";
import { bound, button, checkbox, element, field, quoted } from "./dom.js";
import { writeReply } from "./editor.js";
import { attempt, poolNeedsKey } from "./problems.js";
import { replyPicker } from "./reply_picker.js";
import { canEdit, refreshScreens } from "./server.js";
import { isWanted, teach } from "./teaching.js";
import { tenantKey } from "./tenant.js";

const SHORTEST_QUESTION = 12; // characters

/** The customer's last message. One as short as "please" comes with what they wrote before it. */
export function lastQuestion(messages) {
  const texts = [];
  let index = messages.findLastIndex(({ role }) => role === "user");
  while (messages[index]?.role === "user" && texts.join("").length < SHORTEST_QUESTION) {
    texts.unshift(messages[index--].content);
  }
  return texts.join("\n");
}

/**
 * `wrong` is the reply that `messages` got under the filter `where`, if any. `turn` goes with the stored change, and
 * gets the right reply as its `after`.
 */
export function correct({ messages, where, wrong, turn }) {
  if (!canEdit()) return openDialog("Answers cannot be corrected here", poolNeedsKey());
  // A reply's examples apply under every filter, so with one they are changed only on request.
  const example = { text: lastQuestion(messages), isKept: Object.keys(where).every((key) => key === tenantKey()) };
  const correction = () => ({ messages, where, wrong: wrong?.id, examples: example.isKept ? [example.text] : [] });
  const outcome = element("div");

  const choose = (right) =>
    attempt(outcome, async () => {
      const chosen = { ...correction(), right: right?.id };
      if (!(await isWanted(chosen, outcome)) || !dialog.open) return;
      const asked = quoted(lastQuestion(messages));
      const label = right ? `${asked} now gets ${quoted(right.text)}` : `${asked} no longer gets ${quoted(wrong.text)}`;
      await teach(chosen, label, { turn: turn && { ...turn, after: right } });
      dialog.close();
      refreshScreens();
    });

  const writeNew = () => {
    dialog.close();
    writeReply({ questions: [example.text], metadata: where }, { correction: correction(), turn });
  };

  const otherwise = element(
    "div.row.end",
    {},
    wrong && button("No reply fits", () => choose(null)),
    button("Write a new reply", writeNew, "primary"),
  );
  const keepsExample = checkbox("Keep this message among the replies' examples", example.isKept, (checked) => {
    example.isKept = checked;
  });
  const content = [
    field("The customer asked", bound("textarea", example, "text", { rows: 1 })),
    wrong && element("p.notice.bad", {}, element("span.clamped", {}, "Wrong: ", element("bdi", {}, wrong.text))),
    replyPicker({ messages, where, except: wrong?.id, onpick: choose }),
    element("div.stack.tight.footer", {}, outcome, keepsExample, otherwise),
  ];
  const dialog = openDialog("What should the pool have said?", content, { look: "drawer" });
}
