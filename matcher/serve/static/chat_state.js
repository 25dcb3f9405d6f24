// The conversation that the parts of the Chat screen share.
import { isFilled, readValue } from "./lists.js";
import { saved } from "./saved.js";
import { tenantWhere } from "./tenant.js";

export const BLANK_CONVERSATION = () => ({
  // Each is {role, content}. One from the pool also has its `reply`, and is `outdated` once its figure no longer holds.
  // One that the pool left without an answer is `unanswered`, and an agent's own words are `typed`.
  messages: [],
  editing: null, // {index, role, content}
  speaker: "user",
  draft: "",
  picked: null, // the suggestion that the draft began as: {id, text, blanks, values}
  rejected: [], // the ids of the suggestions that were turned down in this turn
  values: [], // for placeholders, as {name, value}
  filled: {}, // what the agent last gave each placeholder, which is only ever offered again
});

export const chat = saved("chat", {
  ...BLANK_CONVERSATION(),
  answerer: "pool",
  threshold: 0.5,
  poolThreshold: 0.5, // which the page's follows whenever it changes
  where: [],
  teaches: true,
});

/**
 * The pool's ranking for the customer's last message. `replies` is null until it arrives, and `withheld` is a reply that
 * would be first but for an open placeholder.
 */
export const ranking = { replies: null, withheld: null };

/**
 * How the parts tell each other of events:
 *   conversation  the messages have changed
 *   draft         the unsent message has changed
 *   speaker       another speaker was chosen for it
 *   say           the detail should be sent as the customer's message
 *   pick          a suggestion was chosen, and is the detail
 *   browse        the focus should go to the suggestions for what has been typed
 *   return        the focus should go back to the unsent message
 *   fill          the placeholders that the detail names need values
 *   feedback      a suggestion was sent or rejected: {messages, text} with its id as `right` or `wrong`
 */
export const changes = new EventTarget();
export const announce = (name, detail) => changes.dispatchEvent(new CustomEvent(name, { detail }));

export const awaitsReply = () => chat.messages.at(-1)?.role === "user";

/** The pool's answer to the last message. It follows edits and settings until the conversation goes on. */
export function liveAnswer() {
  const best = ranking.replies?.[0];
  const answers = chat.answerer === "pool" && best && best.probability >= chat.threshold;
  return answers ? { role: "assistant", content: best.text, reply: best } : null;
}

export const shownMessages = () => (liveAnswer() ? [...chat.messages, liveAnswer()] : chat.messages);

/** Messages as the server takes them. */
export const plain = (messages) => messages.map(({ role, content }) => ({ role, content }));

/** The options of `v1/reply` that the settings stand for. The page applies the threshold itself. */
export function replyOptions() {
  const filled = (pairs, read) =>
    Object.fromEntries(
      pairs
        .filter(({ name, value }) => isFilled(name) && isFilled(value))
        .map(({ name, value }) => [name.trim(), read(value)]),
    );
  return {
    values: filled(chat.values, String),
    where: { ...filled(chat.where, readValue), ...tenantWhere() },
    min_probability: 0,
  };
}

/** `replacements` in the place of `count` messages. The pool's later answers were for another conversation. */
export function spliceMessages(index, count, ...replacements) {
  const later = chat.messages.slice(index + count).map((message) => ({ ...message, outdated: true }));
  setMessages([...chat.messages.slice(0, index), ...replacements, ...later]);
}

/** Make `answer`, a message or null, the pool's answer at `index`, if `question` still stands before that. */
export function setAnswer({ index, question }, answer) {
  const [asked, present] = chat.messages.slice(index - 1);
  // The answer to the last message is simply asked for again.
  if (!present || asked.content !== question) return;
  spliceMessages(index - 1, present.reply ? 2 : 1, { ...asked, unanswered: !answer }, ...(answer ? [answer] : []));
}

export function setMessages(messages) {
  Object.assign(chat, { messages, editing: null, rejected: [] });
  Object.assign(ranking, { replies: null, withheld: null });
  announce("conversation");
}
