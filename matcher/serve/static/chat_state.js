// The conversation that the parts of the Chat screen share.
import { isFilled, readValue } from "./lists.js";
import { saved } from "./saved.js";

export const BLANK_CONVERSATION = () => ({
  messages: [], // {role, content}; one from the pool also has its `reply`, and an agent's own words have `typed`
  editing: null, // {index, role, content}
  speaker: "user",
  draft: "",
  picked: null, // the suggestion that the draft began as: {id, text, blanks, values}
  rejected: [], // the ids of the suggestions that were turned down in this turn
  values: [], // for placeholders, as {name, value}
});

export const chat = saved("chat", {
  ...BLANK_CONVERSATION(),
  answerer: "pool",
  threshold: 0.5,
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
 *   browse        the focus should go to the suggestions
 *   return        the focus should go back to the unsent message
 *   fill          the placeholders that the detail names need values
 *   feedback      a suggestion was sent or rejected: {messages} with its id as `right` or `wrong`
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
  return { values: filled(chat.values, String), where: filled(chat.where, readValue), min_probability: 0 };
}

export function setMessages(messages) {
  Object.assign(chat, { messages, editing: null, rejected: [] });
  Object.assign(ranking, { replies: null, withheld: null });
  announce("conversation");
}
