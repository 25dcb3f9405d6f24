// Beside the conversation: the pool's nearest replies, or, while the agent writes, its suggestions.
import { call, Latest, TYPING_PAUSE_MS } from "./api.js";
import { announce, awaitsReply, changes, chat, plain, ranking, replyOptions, shownMessages } from "./chat_state.js";
import { button, element, fill, keyed, percent, quiet, quoted, scoredReply } from "./dom.js";
import { editReply } from "./editor.js";
import { attempt, problem } from "./problems.js";
import { canEdit } from "./server.js";
import { noteTried, teach } from "./teaching.js";
import { showWhy } from "./why.js";

const nearest = element("div.stack");
const suggestions = element("div.stack", { tabIndex: -1, role: "group", ariaLabel: "Suggested replies" });
const outcome = element("div");
const title = element("h2");
let onsuggested = null; // what the keys asked for while newer suggestions were on their way
const latestRanking = new Latest(nearest);
const latestSuggestions = new Latest(suggestions);

export const panel = element(
  "section.card.stack.panel",
  { ariaLabel: "The pool's replies" },
  title,
  outcome,
  nearest,
  suggestions,
);

function replyList(messages, replies, actions) {
  const row = (reply) => {
    const why = button("Why", () => showWhy({ messages, text: reply.text, reply, threshold: chat.threshold }), "plain");
    const matched =
      reply.matched && quiet(element("span.clamped", {}, "Similar to “", element("bdi", {}, reply.matched), "”"));
    return scoredReply(
      reply,
      chat.threshold,
      element(
        "div.row.spread",
        {},
        matched || element("span"),
        element("div.row", {}, actions(reply), keyed(`why ${reply.id}`, why)),
      ),
    );
  };
  return [
    element("ol.divided", {}, replies.map(row)),
    quiet(
      `A percentage is the chance that this is the right reply. The tick marks the threshold, ${percent(chat.threshold)}.`,
    ),
  ];
}

export function drawNearest() {
  const { replies } = ranking;
  if (!awaitsReply())
    return fill(nearest, quiet("After a customer's message, the replies that the pool considered appear here."));
  if (!replies) return;
  if (!replies.length)
    return fill(
      nearest,
      quiet("The pool found nothing similar to this message. If a filter is set below, it may be too narrow."),
    );
  const edit = (reply) =>
    canEdit() &&
    keyed(
      `edit ${reply.id}`,
      button("Edit", () => attempt(outcome, () => editReply(reply.id)), "plain"),
    );
  fill(nearest, replyList(plain(chat.messages), replies, edit));
}

/** Ask for the pool's ranking of the conversation, and call `onranked` when `ranking` has changed. */
export function askPool(onranked, delay) {
  latestRanking.cancel();
  if (!awaitsReply()) return drawNearest();
  if (!ranking.replies) fill(nearest, quiet("Asking the pool…"));
  const body = { messages: plain(chat.messages), ...replyOptions() };
  latestRanking.run({
    delay,
    ask: (signal) =>
      Promise.all([body, { ...body, allow_blanks: true }].map((options) => call("POST", "v1/reply", options, signal))),
    show([{ results }, withBlanks]) {
      const [best] = withBlanks.results;
      noteTried(body.messages);
      Object.assign(ranking, { replies: results, withheld: best?.blanks.length ? best : null });
      drawNearest();
      onranked();
    },
    fail(error) {
      Object.assign(ranking, { replies: null, withheld: null });
      fill(
        nearest,
        problem(error, () => askPool(onranked)),
      );
      onranked();
    },
  });
}

function suggestionActions(messages, reply) {
  const reject = () => {
    chat.rejected.push(reply.id);
    announce("feedback", { messages, text: reply.text, wrong: reply.id });
    suggest();
  };
  return element(
    "div.row",
    {},
    button("Use", () => announce("pick", reply), "use"),
    button("Reject", reject, "plain"),
  );
}

export function suggest(delay) {
  const isAgent = chat.speaker === "assistant";
  title.textContent = isAgent ? "Suggestions" : "Nearest replies";
  nearest.hidden = isAgent;
  suggestions.hidden = !isAgent;
  latestSuggestions.cancel();
  if (!isAgent) return fill(suggestions);
  const messages = plain(shownMessages());
  if (!messages.length)
    return fill(suggestions, quiet("Suggestions need a conversation. Write a customer's message first."));
  const prefix = chat.picked ? "" : chat.draft.trimStart();
  const body = {
    messages,
    ...replyOptions(),
    values: {}, // the agent sees each value before it is filled in
    allow_blanks: true,
    exclude_ids: chat.rejected,
    ...(prefix && { prefix }),
  };
  const nothing = quiet(
    prefix
      ? "No reply begins like that. Send your own words, and you can then save them as a reply."
      : "The pool has nothing to suggest.",
  );
  latestSuggestions.run({
    delay,
    ask: (signal) => call("POST", "v1/reply", body, signal),
    show({ results }) {
      fill(
        suggestions,
        results.length ? replyList(messages, results, (reply) => suggestionActions(messages, reply)) : nothing,
      );
      const first = suggestions.querySelector(".use");
      if (document.activeElement === suggestions) first ? onsuggested?.(first) : announce("return");
      onsuggested = null;
    },
    fail: (error) =>
      fill(
        suggestions,
        problem(error, () => suggest()),
      ),
  });
}

changes.addEventListener("draft", () => suggest(TYPING_PAUSE_MS));
changes.addEventListener("browse", () => {
  if (suggestions.ariaBusy !== "true") return suggestions.querySelector(".use")?.focus();
  suggestions.focus(); // those on show are for an earlier text
  onsuggested = (first) => first.focus();
});
changes.addEventListener("feedback", async ({ detail: { text, ...feedback } }) => {
  if (!canEdit() || !chat.teaches) return;
  fill(outcome);
  try {
    const label = `${feedback.right ? "Sent" : "Rejected"} the suggestion ${quoted(text)}`;
    await teach({ ...feedback, where: replyOptions().where }, label, { rejected: feedback.wrong });
  } catch (error) {
    fill(outcome, quiet("The pool did not learn from that."), problem(error));
  }
});

suggestions.onkeydown = (event) => {
  if (event.key === "Enter" && event.target === suggestions) onsuggested = (first) => first.click();
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const choices = [...suggestions.querySelectorAll(".use")];
  const next = choices.findIndex((choice) => choice.closest("li").contains(event.target)) + step;
  if (next < 0) announce("return");
  else choices[next]?.focus();
};
