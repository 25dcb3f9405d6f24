// The conversation as bubbles, each of which can be edited.
import { invitation } from "./chat_invitation.js";
import {
  announce,
  chat,
  liveAnswer,
  plain,
  ranking,
  replyOptions,
  shownMessages,
  spliceMessages,
} from "./chat_state.js";
import { correct, lastQuestion } from "./correct.js";
import { bound, button, choice, element, fill, iconButton, keyed, percent, quiet, SPEAKERS } from "./dom.js";
import { writeReply } from "./editor.js";
import { isFilled } from "./lists.js";
import { canEdit, server } from "./server.js";
import { showWhy } from "./why.js";

const TOO_LONG = "This message is long, so the pool reads only its start and its end.";

// The log is redrawn whole, so a screen reader hears the newest answer from `spoken` instead.
export const transcript = element("div.transcript", {
  role: "log",
  ariaLive: "off",
  ariaLabel: "Messages",
  tabIndex: 0,
});
export const spoken = element("p.unseen", { role: "status" });

function replace(index, ...replacements) {
  spliceMessages(index, 1, ...replacements);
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

/** Correct what the pool said, or did not say, at `index`. `before` is its message there. */
function correctAt(index, before = null) {
  const messages = plain(chat.messages.slice(0, index));
  const turn = { index, question: messages.at(-1).content, before };
  correct({ messages, where: replyOptions().where, wrong: before?.reply, turn });
}

function poolActions(message, index) {
  const { content, reply, outdated } = message;
  const subject = { messages: plain(chat.messages.slice(0, index)), text: content, reply, threshold: chat.threshold };
  return [
    !outdated &&
      keyed(
        `why ${index}`,
        button("Why", () => showWhy(subject), "plain"),
      ),
    index > 0 &&
      keyed(
        `correct ${index}`,
        button("Wrong answer", () => correctAt(index, message), "plain"),
      ),
  ];
}

function bubble(message, index) {
  if (chat.editing?.index === index) return editForm(chat.editing);
  const { role, content, reply, outdated } = message;
  const saveAsReply = () =>
    writeReply({
      text: content,
      questions: [lastQuestion(chat.messages.slice(0, index))],
      metadata: replyOptions().where,
    });
  return element(
    `div.message.${role}`,
    {},
    element("p.bubble.text", {}, content),
    role === "user" && content.length > server.session?.limits.characters && quiet(TOO_LONG),
    element(
      "div.row.quiet",
      {},
      reply ? `Pool${outdated ? "" : ` · ${percent(reply.probability)}`}` : SPEAKERS[role],
      reply && poolActions(message, index),
      message.typed && canEdit() && button("Save as a reply", saveAsReply, "plain"),
      iconButton("edit", `Edit message ${index + 1}`, () => edit({ index, role, content })),
      index < chat.messages.length && iconButton("delete", `Delete message ${index + 1}`, () => replace(index)),
    ),
  );
}

/** A message, with a mark above it if the pool reads nothing earlier, and one below it if the pool gave no answer. */
function entry(message, index) {
  const unread = chat.messages.length - server.session?.limits.turns;
  return [
    index > 0 &&
      index === unread &&
      element("p.quiet.cut", {}, "The pool may no longer read the messages above this line."),
    bubble(message, index),
    message.unanswered && index < chat.messages.length - 1 && silence(index + 1, "The pool gave no answer"),
  ];
}

const silence = (index, title, reason) =>
  element(
    "div.message.assistant",
    {},
    element("div.bubble.silence", {}, element("strong", {}, title), reason && element("p", {}, reason)),
    keyed(
      `correct ${index}`,
      button("Teach it an answer", () => correctAt(index), "plain"),
    ),
  );

function liveSilence() {
  const [best] = ranking.replies;
  const reason = best
    ? `Its nearest reply has ${percent(best.probability)}, and the threshold is ${percent(chat.threshold)}.`
    : "It found no reply to consider.";
  return silence(chat.messages.length, "The pool stays silent", reason);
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
  if (!chat.editing && !transcript.querySelector(":focus")) transcript.scrollTop = transcript.scrollHeight;
}

new ResizeObserver(showNewest).observe(transcript); // as when a phone's keyboard opens

export function drawTranscript() {
  if (chat.editing && transcript.querySelector("form:focus-within")) return; // a redraw would move the caret
  const isSilent = chat.answerer === "pool" && ranking.replies && !liveAnswer();
  const isWithheld = chat.answerer === "pool" && ranking.withheld?.probability >= chat.threshold;
  const verdict = isWithheld ? withheld(ranking.withheld) : isSilent && liveSilence();
  fill(transcript, chat.messages.length ? shownMessages().flatMap(entry) : invitation(), verdict);
  const announcement = liveAnswer()?.content ?? (isSilent ? "The pool stays silent." : "");
  if (spoken.textContent !== announcement) spoken.textContent = announcement;
  showNewest();
}
