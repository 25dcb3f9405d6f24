// Where the next message is written, by either speaker, and where a suggestion's placeholders are filled.
import { announce, changes, chat, plain, replyOptions, setMessages, shownMessages } from "./chat_state.js";
import { bound, choice, element, field, fill, quiet, SPEAKERS } from "./dom.js";
import { isFilled } from "./lists.js";

const blanks = element("div.blanks");
const speakers = element("div");
const input = bound("textarea", chat, "draft", { ariaLabel: "Message", rows: 1, onchanged: typed });

const openBlanks = () => chat.picked?.blanks.filter((name) => chat.draft.includes(`{${name}}`)) ?? [];

function typed() {
  if (!isFilled(chat.draft)) chat.picked = null;
  drawBlanks();
  announce("draft");
}

function drawBlanks() {
  const control = (name) => bound("input", chat.picked.values, name, { required: true, pattern: ".*\\S.*" });
  fill(
    blanks,
    openBlanks().map((name) => field(`Fill in {${name}}`, control(name))),
  );
}

function chooseSpeaker(speaker) {
  chat.speaker = speaker;
  drawComposer();
  announce("draft");
  announce("speaker");
  speakers.querySelector(":checked").focus();
}

function send(event) {
  event.preventDefault();
  if (!isFilled(chat.draft)) return input.focus();
  const { speaker, picked, draft } = chat;
  const before = shownMessages();
  if (chat.answerer === "pool" && before.at(-1)?.role === "user") before.at(-1).unanswered = true;
  const values = new Map(openBlanks().map((name) => [name, picked.values[name].trim()]));
  const content = draft.trim().replace(/\{([^{}]+)\}/g, (whole, name) => values.get(name) ?? whole);
  const isSuggested = speaker === "assistant" && picked?.text === draft;
  if (isSuggested) announce("feedback", { messages: plain(before), text: picked.text, right: picked.id });
  Object.assign(chat, {
    filled: { ...chat.filled, ...Object.fromEntries(values) },
    speaker: speaker === "user" && chat.answerer === "agent" ? "assistant" : "user",
    draft: "",
    picked: null,
  });
  setMessages([...before, { role: speaker, content, typed: speaker === "assistant" && !isSuggested }]);
  input.focus();
}

changes.addEventListener("say", ({ detail: draft }) => {
  Object.assign(chat, { draft, speaker: "user", picked: null });
  drawBlanks();
  composer.requestSubmit();
});

changes.addEventListener("pick", ({ detail: { id, text, blanks: names } }) => {
  chat.draft = text;
  const known = new Map(Object.entries({ ...replyOptions().values, ...chat.filled }));
  const values = Object.fromEntries(names.map((name) => [name, known.get(name) ?? ""]));
  chat.picked = { id, text, blanks: names, values };
  drawComposer();
  (blanks.querySelector("input") ?? input).focus();
  blanks.querySelector("input")?.select();
});

input.onkeydown = (event) => {
  if (event.isComposing) return; // these keys then belong to the input method, as for Chinese
  if (event.key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    composer.requestSubmit();
  } else if (event.key === "ArrowDown" && chat.speaker === "assistant" && input.selectionStart === input.value.length) {
    event.preventDefault();
    announce("browse");
  }
};

const keys = quiet();

export const composer = element(
  "form.composer.stack.tight",
  { onsubmit: send },
  input,
  blanks,
  element("div.row.spread", {}, speakers, keys, element("button.primary", {}, "Send")),
);

export function drawComposer() {
  const isAgent = chat.speaker === "assistant";
  if (input.value !== chat.draft) input.value = chat.draft;
  input.placeholder = isAgent ? "Type as the agent, and the suggestions narrow" : "Write as the customer";
  fill(keys, isAgent ? "↓ for suggestions" : "Shift+Enter for a new line");
  fill(speakers, choice("Write as", SPEAKERS, chat.speaker, chooseSpeaker));
  drawBlanks();
}

changes.addEventListener("return", () => input.focus());
