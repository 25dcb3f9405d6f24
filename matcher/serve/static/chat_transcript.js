// The conversation as bubbles, each of which can be edited.
import { invitation } from "./chat_invitation.js";
import { announce, chat, liveAnswer, plain, ranking, setMessages, shownMessages } from "./chat_state.js";
import { correct, replyFor } from "./correct.js";
import { bound, button, choice, element, fill, iconButton, percent, SPEAKERS } from "./dom.js";
import { writeReply } from "./editor.js";
import { isFilled } from "./lists.js";
import { canEdit } from "./server.js";
import { showWhy } from "./why.js";

// The log is redrawn whole, so a screen reader hears the newest answer from `spoken` instead.
export const transcript = element("div.transcript", {
  role: "log",
  ariaLive: "off",
  ariaLabel: "Messages",
  tabIndex: 0,
});
export const spoken = element("p.unseen", { role: "status" });

/** Put `replacements` in the place of one message. Later answers of the pool lose their probability, which is outdated. */
function replace(index, ...replacements) {
  const later = plain(chat.messages.slice(index + 1));
  setMessages([...chat.messages.slice(0, index), ...replacements, ...later]);
  transcript.focus({ preventScroll: true });
}

function edit(editing) {
  chat.editing = editing;
  drawTranscript();
  (transcript.querySelector("textarea") ?? transcript).focus();
}

function editForm(editing) {
  const onsubmit = (event) => {
    event.preventDefault();
    replace(editing.index, ...(isFilled(editing.content) ? plain([editing]) : []));
  };
  const onkeydown = (event) => event.key === "Escape" && edit(null);
  const buttons = element(
    "div.row",
    {},
    button("Cancel", () => edit(null)),
    element("button.primary", {}, "Save"),
  );
  return element(
    "form.stack.tight",
    { onsubmit, onkeydown },
    bound("textarea", editing, "content", { ariaLabel: "Edited message" }),
    element(
      "div.row.spread",
      {},
      choice("Said by", SPEAKERS, editing.role, (role) => (editing.role = role)),
      buttons,
    ),
  );
}

function poolActions({ content, reply }, index) {
  const messages = plain(chat.messages.slice(0, index));
  const isLive = index === chat.messages.length;
  // The live answer is simply asked for again.
  const oncorrected = (right) =>
    isLive || replace(index, ...(right ? [{ role: "assistant", content: right.text }] : []));
  return [
    button("Why", () => showWhy({ messages, text: content, reply, threshold: chat.threshold }), "plain"),
    button("Wrong answer", () => correct({ messages, wrong: reply, oncorrected }), "plain"),
  ];
}

function bubble(message, index) {
  if (chat.editing?.index === index) return editForm(chat.editing);
  const { role, content, reply } = message;
  const saveAsReply = () => writeReply({ text: content, ...replyFor(chat.messages.slice(0, index)) });
  return element(
    `div.message.${role}`,
    {},
    element("p.bubble.text", {}, content),
    element(
      "div.row.quiet",
      {},
      reply ? `Pool · ${percent(reply.probability)}` : SPEAKERS[role],
      reply && poolActions(message, index),
      message.typed && canEdit() && button("Save as a reply", saveAsReply, "plain"),
      iconButton("edit", `Edit message ${index + 1}`, () => edit({ index, role, content })),
      index < chat.messages.length && iconButton("delete", `Delete message ${index + 1}`, () => replace(index)),
    ),
  );
}

function silence() {
  const [best] = ranking.replies;
  const reason = best
    ? `Its nearest reply has ${percent(best.probability)}, and the threshold is ${percent(chat.threshold)}.`
    : "It found no reply to consider.";
  const teach = () => correct({ messages: plain(chat.messages) });
  return element(
    "div.message.assistant",
    {},
    element("div.bubble.silence", {}, element("strong", {}, "The pool stays silent"), element("p", {}, reason)),
    button("Teach it an answer", teach, "plain"),
  );
}

function withheld({ text, probability, blanks }) {
  const needs = `It fits with ${percent(probability)}, but the pool cannot send it until its placeholders have values.`;
  return element(
    "div.message.assistant",
    {},
    element(
      "div.bubble.silence",
      {},
      element("strong", {}, "A reply is held back"),
      element("p.text", {}, text),
      element("p", {}, needs),
    ),
    button("Give the values", () => announce("fill", blanks), "plain"),
  );
}

function showNewest() {
  if (!chat.editing) transcript.scrollTop = transcript.scrollHeight;
}

new ResizeObserver(showNewest).observe(transcript); // as when a phone's keyboard opens

export function drawTranscript() {
  if (chat.editing && transcript.querySelector("form:focus-within")) return; // a redraw would move the caret
  const isSilent = chat.answerer === "pool" && ranking.replies && !liveAnswer();
  const isWithheld = chat.answerer === "pool" && ranking.withheld?.probability >= chat.threshold;
  const verdict = isWithheld ? withheld(ranking.withheld) : isSilent && silence();
  fill(transcript, chat.messages.length ? shownMessages().map(bubble) : invitation(), verdict);
  const announcement = liveAnswer()?.content ?? (isSilent ? "The pool stays silent." : "");
  if (spoken.textContent !== announcement) spoken.textContent = announcement;
  showNewest();
}
