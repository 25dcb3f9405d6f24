// The Rank screen: a conversation and candidates of one's own, ranked as they are typed.
import { call, Latest, TYPING_PAUSE_MS } from "./api.js";
import { bound, button, element, fill, heading, keyed, quiet, scoredReply, SPEAKERS } from "./dom.js";
import { isFilled, listEditor, textList } from "./lists.js";
import { problem } from "./problems.js";
import { saved } from "./saved.js";
import { requestCard } from "./snippets.js";
import { showWhy } from "./why.js";

const state = saved("rank", {
  messages: [
    { role: "user", content: "I'd like to book a table for two tonight." },
    { role: "assistant", content: "Sure, which city are you in?" },
    { role: "user", content: "San Jose, somewhere Italian please." },
  ],
  candidates: [
    "Your flight leaves at 6 pm.",
    "I found a nice Italian restaurant in San Jose. What time would suit you?",
    "Which city are you in?",
    "Have a great day!",
  ],
});

const results = element("div", { ariaLive: "polite" });
const latest = new Latest(results);
const snippet = requestCard("v1/rank");
const onchanged = () => rank(TYPING_PAUSE_MS);

function rank(delay) {
  const messages = state.messages.filter((message) => isFilled(message.content)).map((message) => ({ ...message }));
  const body = { messages, candidates: state.candidates.filter(isFilled) };
  snippet.show(body);
  if (!messages.length || !body.candidates.length) {
    latest.cancel();
    return fill(results, element("p.notice", {}, "Write at least one message and one candidate."));
  }
  latest.run({
    delay,
    ask: (signal) => call("POST", "v1/rank", body, signal),
    show: (answer) =>
      fill(
        results,
        element(
          "ol.divided",
          {},
          answer.results.map((result) => resultRow(messages, result)),
        ),
      ),
    fail(error) {
      error.message = error.message.replace(/(messages|candidates)\[(\d+)\]/, withBlankRows);
      fill(
        results,
        problem(error, () => rank()),
      );
    },
  });
}

/** The server counts only the rows that were sent. */
function withBlankRows(_, list, index) {
  const places = state[list].flatMap((row, place) => (isFilled(row.content ?? row) ? [place] : []));
  return `${list}[${places[index]}]`;
}

function resultRow(messages, result) {
  const cut = result.truncated && element("span.badge.warn", {}, "Part of it, or of the conversation, was not read");
  const why = keyed(
    `why ${result.index}`,
    button("Why", () => showWhy({ messages, text: result.text }), "plain"),
  );
  return scoredReply(result, 0, element("div.row.spread", {}, quiet(`Score ${result.score.toFixed(2)}`), cut, why));
}

function messageControls(index, label) {
  const message = state.messages[index];
  const speaker = bound("select", message, "role", { ariaLabel: `${label} speaker`, onchanged });
  speaker.append(
    ...Object.entries(SPEAKERS).map(([role, name]) => new Option(name, role, false, role === message.role)),
  );
  return [speaker, bound("textarea", message, "content", { ariaLabel: label, rows: 1, onchanged })];
}

const conversation = listEditor(state.messages, {
  title: "Conversation",
  noun: "Message",
  controls: messageControls,
  blank: () => ({ role: state.messages.at(-1)?.role === "user" ? "assistant" : "user", content: "" }),
  onchanged,
});
const candidates = textList(state.candidates, { title: "Candidates", noun: "Candidate", onchanged });
const meaning = quiet(
  "A percentage is the model's estimate that this candidate is the real next reply, were it one of ten. " +
    "Each is judged alone, so they need not add up to 100%.",
);

export const rankScreen = {
  title: "Rank",
  refresh: () => rank(),
  node: element(
    "div.stack",
    {},
    heading("Rank", "Try the model on a conversation and candidate replies of your own. Nothing is stored."),
    element(
      "div.columns",
      {},
      element("div.card.stack", {}, conversation, candidates),
      element("section.card.stack", { ariaLabel: "Ranking" }, element("h2", {}, "Best first"), results, meaning),
    ),
    snippet.node,
  ),
};
