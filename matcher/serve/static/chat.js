// The Chat screen: talk to the pool as a customer, or answer as an agent with its suggestions.
import { call, TYPING_PAUSE_MS } from "./api.js";
import { composer, drawComposer } from "./chat_composer.js";
import { loadExamples } from "./chat_invitation.js";
import { askPool, drawNearest, panel, suggest } from "./chat_panel.js";
import { announce, awaitsReply, BLANK_CONVERSATION, changes, chat, setAnswer, setMessages } from "./chat_state.js";
import { drawTranscript, spoken, transcript } from "./chat_transcript.js";
import { button, checkbox, choice, element, fill, heading, percent, quiet } from "./dom.js";
import { pairList } from "./lists.js";
import { canEdit } from "./server.js";
import { onTenantChange, tenantPath } from "./tenant.js";
import { edits } from "./undo.js";

const settings = element("section.card.stack.settings", { ariaLabel: "Settings" });
let moreIsOpen = chat.where.length > 0;

function showRanking() {
  drawTranscript();
  suggest();
}

function refresh() {
  drawComposer();
  drawSettings();
  loadExamples();
  askPool(showRanking);
  showRanking();
}

async function followPoolThreshold() {
  const { threshold } = await call("GET", tenantPath("threshold")).catch(() => ({ threshold: chat.poolThreshold }));
  if (threshold === chat.poolThreshold) return;
  Object.assign(chat, { threshold, poolThreshold: threshold });
  refresh();
}

function thresholdControl() {
  const shown = element("span.number", { ariaHidden: true }, percent(chat.threshold));
  const slider = element("input", {
    type: "range",
    id: "threshold",
    min: 0,
    max: 100,
    value: Math.round(100 * chat.threshold),
  });
  slider.oninput = () => {
    chat.threshold = slider.value / 100;
    shown.textContent = percent(chat.threshold);
    drawNearest();
    drawTranscript();
    suggest(TYPING_PAUSE_MS);
  };
  return element(
    "div.stack.tight",
    {},
    element("div.row.spread", {}, element("label", { htmlFor: "threshold" }, "Threshold"), shown),
    slider,
    quiet(
      `Below it the pool stays silent. Customers get ${percent(chat.poolThreshold)}; moving it changes only this page.`,
    ),
  );
}

function drawSettings() {
  const onchanged = () => askPool(showRanking, TYPING_PAUSE_MS);
  const teaches = checkbox(
    "Learn from suggestions that I send or reject",
    chat.teaches,
    (checked) => (chat.teaches = checked),
  );
  const more = element(
    "details",
    { open: moreIsOpen, ontoggle: () => (moreIsOpen = more.open) },
    element("summary", {}, "Filters and placeholders"),
    element(
      "div.stack",
      {},
      pairList(chat.where, {
        title: "Filters",
        noun: "Filter",
        hint: "Only replies with this metadata, such as team and billing.",
        onchanged,
      }),
      pairList(chat.values, {
        title: "Placeholders",
        noun: "Placeholder",
        hint: "What is known of this customer. By itself the pool sends only replies whose placeholders it can fill.",
        onchanged,
      }),
    ),
  );
  fill(settings, thresholdControl(), canEdit() && chat.speaker === "assistant" && teaches, more);
}

function chooseAnswerer(answerer) {
  Object.assign(chat, {
    answerer,
    speaker: answerer === "agent" && awaitsReply() ? "assistant" : "user",
  });
  refresh();
}

function startOver() {
  Object.assign(chat, BLANK_CONVERSATION());
  setMessages([]);
  announce("return");
}

function askForValues({ detail: names }) {
  const known = chat.values.map(({ name }) => name);
  chat.values.push(...names.filter((name) => !known.includes(name)).map((name) => ({ name, value: "" })));
  moreIsOpen = true;
  drawSettings();
  [...settings.querySelectorAll("fieldset:last-child input")].find((input) => !input.value)?.focus();
}

changes.addEventListener("conversation", refresh);
changes.addEventListener("speaker", drawSettings);
changes.addEventListener("fill", askForValues);
edits.addEventListener("made", ({ detail: { turn } }) => {
  if (turn)
    setAnswer(turn, turn.after && { role: "assistant", content: turn.after.text, reply: turn.after, outdated: true });
});
edits.addEventListener("undone", ({ detail: { turn, rejected } }) => {
  chat.rejected = chat.rejected.filter((id) => id !== rejected);
  if (turn) setAnswer(turn, turn.before);
});
onTenantChange(() => {
  Object.assign(chat, BLANK_CONVERSATION(), { where: [] });
  setMessages([]);
});

const actions = element(
  "div.row",
  {},
  choice("Who answers", { pool: "The pool answers", agent: "I answer" }, chat.answerer, chooseAnswerer),
  button("Start over", startOver),
);
const workspace = element(
  "div.chat",
  {},
  element("div.card.conversation", {}, transcript, composer),
  element("div.stack", {}, panel, settings),
);

export const chatScreen = {
  title: "Chat",
  node: element(
    "div.stack",
    {},
    heading("Chat", "See what the pool would say, and correct what it gets wrong.", actions),
    workspace,
    spoken,
  ),
  refresh() {
    refresh();
    followPoolThreshold();
  },
};
