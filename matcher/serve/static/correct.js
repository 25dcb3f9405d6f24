// The dialog that corrects a wrong answer, or a missing one.
import { call, Latest, searchReplies, TYPING_PAUSE_MS } from "./api.js";
import { replyOptions } from "./chat_state.js";
import { openDialog } from "./dialogs.js";
import { bound, button, checkbox, element, field, fill, quiet } from "./dom.js";
import { writeReply } from "./editor.js";
import { teach } from "./feedback.js";
import { attempt, poolNeedsKey, problem } from "./problems.js";
import { canEdit, refreshScreens } from "./server.js";

const OFFERED = 8;
const SHORTEST_QUESTION = 12; // characters

/** The customer's last message. One as short as "please" comes with what they wrote before it. */
function lastQuestion(messages) {
  const texts = [];
  let index = messages.findLastIndex(({ role }) => role === "user");
  while (messages[index]?.role === "user" && texts.join("").length < SHORTEST_QUESTION) {
    texts.unshift(messages[index--].content);
  }
  return texts.join("\n");
}

/** The fields that a new reply to `messages` starts with. Without the filters as its metadata, they would hide it. */
export const replyFor = (messages) => ({ questions: [lastQuestion(messages)], metadata: replyOptions().where });

/**
 * `wrong` is the reply that `messages` got, if any.
 * `oncorrected` gets the right reply, or null if there should be none.
 */
export function correct({ messages, wrong, oncorrected }) {
  if (!canEdit()) return openDialog("Answers cannot be corrected on this server", poolNeedsKey());
  // A reply's examples apply to every tenant, so with a filter they are changed only on request.
  const example = { text: lastQuestion(messages), isKept: !Object.keys(replyOptions().where).length };
  const feedback = () => ({ messages, wrong: wrong?.id, example: example.isKept && example.text.trim() });
  const query = { search: "", limit: OFFERED + 1, filters: replyOptions().where };
  const options = element("div");
  const outcome = element("div");
  const latest = new Latest(options);

  const choose = (right) =>
    attempt(outcome, async () => {
      await teach({ ...feedback(), right: right?.id });
      dialog.close();
      oncorrected?.(right);
      refreshScreens();
    });

  const writeNew = async () => {
    dialog.close();
    const reply = await writeReply({ ...replyFor(messages), questions: [example.text] }, wrong && feedback());
    if (reply) oncorrected?.(reply);
  };

  function offer(replies) {
    const distinct = new Map(replies.map((reply) => [reply.id, reply]));
    distinct.delete(wrong?.id);
    const option = (reply) =>
      element(
        "li",
        {},
        button(
          [element("span.text.clamped", {}, reply.text), element("code.quiet", {}, reply.id)],
          () => choose(reply),
          "option",
        ),
      );
    const offered = [...distinct.values()].slice(0, OFFERED).map(option);
    fill(
      options,
      offered.length
        ? element("ul.stack.tight", {}, offered)
        : quiet("No other reply matches. Try other words, or write a new one."),
    );
  }

  /** Until something is typed, the nearest replies come first. */
  async function find(signal) {
    const body = { messages, where: query.filters, top_k: query.limit, min_probability: 0, allow_blanks: true };
    const nearest = query.search.trim() ? [] : [call("POST", "v1/reply", body, signal)];
    const answers = await Promise.all([...nearest, searchReplies(query, signal)]);
    return answers.flatMap(({ results }) => results);
  }

  const search = (delay) =>
    latest.run({
      delay,
      ask: find,
      show: offer,
      fail: (error) =>
        fill(
          options,
          problem(error, () => search()),
        ),
    });

  const input = bound("input", query, "search", {
    type: "search",
    autofocus: true,
    placeholder: "Search all replies",
    onchanged: () => search(TYPING_PAUSE_MS),
  });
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
    field("Pick the right reply", input),
    options,
    element("div.stack.tight.footer", {}, outcome, keepsExample, otherwise),
  ];
  const dialog = openDialog("What should the pool have said?", content, { look: "drawer" });
  search();
}
