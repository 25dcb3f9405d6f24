// What an empty conversation shows: what to do, and some of the pool's own questions to start with.
import { Latest } from "./api.js";
import { announce, chat } from "./chat_state.js";
import { button, element, emptyState, fill, quiet } from "./dom.js";
import { emptyPool } from "./replies.js";
import { canEdit, server } from "./server.js";
import { searchReplies } from "./stored.js";
import { onTenantChange } from "./tenant.js";

const REPLIES_READ = 24;
const QUESTIONS_SHOWN = 4;
const PURPOSES = {
  pool: "The pool answers if it is sure enough, and otherwise stays silent. If it is wrong, you can correct it here.",
  agent: "Then answer as the agent. The pool suggests replies, which narrow as you type.",
};

const examples = element("div.row.examples", { role: "group", ariaLabel: "Example questions" });
const latest = new Latest(examples);

const node = element("div.invitation");
let isEmpty = false;

export function invitation() {
  fill(node, isEmpty ? emptyPool() : emptyState("Write as a customer would", quiet(PURPOSES[chat.answerer]), examples));
  return node;
}

onTenantChange(() => fill(examples));

/** They are spread over the first replies, of which the very first are often greetings. */
function showExamples({ results }) {
  const questions = results.filter(({ text }) => !text.includes("{")).flatMap((reply) => reply.questions.slice(0, 1));
  const step = Math.max(1, Math.floor(questions.length / QUESTIONS_SHOWN));
  const chosen = questions.filter((_, index) => (index + 1) % step === 0).slice(0, QUESTIONS_SHOWN);
  const example = (question) => button(element("span.clamped", {}, question), () => announce("say", question));
  fill(examples, chosen.map(example));
  isEmpty = !results.length;
  invitation();
}

export function loadExamples() {
  if (chat.messages.length || !canEdit() || server.locked) return;
  latest.run({
    ask: (signal) => searchReplies({ limit: REPLIES_READ }, signal),
    show: showExamples,
    fail: () => fill(examples),
  });
}
