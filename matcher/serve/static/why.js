// The Why screen: what the pool made of a reply, then what the model did.
import { Latest, request } from "./api.js";
import { bar, bubbles, button, element, emptyState, fill, heading, percent, quiet } from "./dom.js";
import { problem } from "./problems.js";
import { saved } from "./saved.js";
import { onTenantChange } from "./tenant.js";

const state = saved("why", { subject: null });
const subjectView = element("div.stack");
const modelView = element("div.stack");
const latest = new Latest(modelView);

onTenantChange(() => (state.subject = null));

/** Go to this screen. `subject` has `messages` and `text`; for a pool's reply, also `reply` and `threshold`. */
export function showWhy(subject) {
  state.subject = { ...subject, from: location.hash };
  location.hash = "#why";
}

function poolView({ reply, threshold }) {
  const verdict = reply.probability >= threshold ? "reaches" : "falls short of";
  return element(
    "div.columns",
    {},
    element(
      "section.card.stack",
      {},
      element("h2", {}, "The pool's view"),
      element(
        "div.stack.tight",
        {},
        element("p.figure", {}, percent(reply.probability)),
        bar(reply.probability, threshold),
      ),
      element(
        "p",
        {},
        `The chance that this is the right reply, against all others in the pool and against saying nothing. It ${verdict} the threshold of ${percent(threshold)}.`,
      ),
    ),
    element(
      "section.card.stack",
      {},
      reply.matched_turn && element("h2", {}, "The message that decided"),
      reply.matched_turn && element("div.message.user", {}, element("p.bubble.text", {}, reply.matched_turn)),
      element("h2", {}, "The stored question that matched"),
      reply.matched
        ? element("div.message", {}, element("p.bubble.text", {}, reply.matched))
        : element("p", {}, "The pool names none for this reply."),
      quiet(
        "The pool uses stored questions, past chats and feedback. The model's view, below, knows nothing of those, so the two can differ widely. The pool's view decides.",
      ),
    ),
  );
}

function refresh() {
  const { subject } = state;
  latest.cancel();
  fill(modelView);
  if (!subject) {
    const hint = quiet(
      "Choose Why beside a reply in ",
      element("a", { href: "#chat" }, "Chat"),
      " or ",
      element("a", { href: "#rank" }, "Rank"),
      ".",
    );
    return fill(subjectView, element("div.card", {}, emptyState("No reply to explain yet", hint)));
  }
  const back = button(subject.from === "#rank" ? "Back to Rank" : "Back to Chat", () => (location.hash = subject.from));
  const exchange = bubbles([subject.messages.at(-1), { role: "assistant", content: subject.text }]);
  const top = element("div.row.spread", {}, element("h2", {}, "The last message, and the reply"), back);
  fill(subjectView, element("section.card.stack", {}, top, exchange), subject.reply && poolView(subject));
  fill(modelView, quiet("Asking the model…"));
  latest.run({
    ask: async (signal) =>
      (await request("POST", "why", { messages: subject.messages, candidate: subject.text }, signal)).text(),
    // The server draws these sections as it does for `matcher explain`, with every value escaped.
    show: (html) => (modelView.innerHTML = html),
    fail: (error) => fill(modelView, problem(error, refresh)),
  });
}

export const whyScreen = {
  title: "Why",
  refresh,
  node: element("div.stack", {}, heading("Why", "How one reply got its probability."), subjectView, modelView),
};
