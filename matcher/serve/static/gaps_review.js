// Text that agents sent instead of a suggestion. The pool gives none of it until someone has made it a reply.
import { Latest } from "./api.js";
import { confirmed } from "./dialogs.js";
import { button, card, element, fill, plural, quiet } from "./dom.js";
import { writeReply } from "./editor.js";
import { attempt, problem } from "./problems.js";
import { deleteReply, searchReplies, verdictsOn } from "./stored.js";
import { onTenantChange } from "./tenant.js";

const SHOWN = 5;

const list = element("div.stack");
const outcome = element("div");
const latest = new Latest(list);

export const reviewCard = Object.assign(card("Waiting for your review", outcome, list), { hidden: true });

async function ask(signal) {
  const page = await searchReplies({ review: true, limit: SHOWN }, signal);
  const withQuestions = async (reply) => ({
    ...reply,
    questions: [...new Set((await verdictsOn(reply.id)).map(({ message }) => message))],
  });
  return { ...page, results: await Promise.all(page.results.map(withQuestions)) };
}

async function discard(reply) {
  const warning = [element("p.notice.text.clamped", {}, reply.text), quiet("This cannot be undone.")];
  if (!(await confirmed("Discard this text?", element("div.stack", {}, warning), "Discard"))) return;
  await attempt(outcome, () => deleteReply(reply));
  refreshReview();
}

function row(reply, index) {
  const { id, text, questions } = reply;
  const approve = () => writeReply({ text, questions }, { correction: { reviewed: id } });
  const actions = [button("Make it a reply", approve), button("Discard", () => discard(reply), "plain")];
  for (const action of actions) action.setAttribute("aria-describedby", `review-${index}`);
  return element(
    "li.stack.tight",
    {},
    questions.length > 0 && element("p.quiet.text", {}, `A customer asked: ${questions[0]}`),
    element("p.text", { id: `review-${index}` }, text),
    element("div.row", {}, actions),
  );
}

function show({ results, total }) {
  const purpose = quiet(
    `Agents wrote ${plural(total, "answer")} of their own. The pool sends none until you make it a reply.`,
  );
  fill(list, total > 0 && [purpose, element("ul.divided", {}, results.map(row))]);
  reviewCard.hidden = !total;
}

export function refreshReview() {
  const fail = (error) => {
    fill(list, problem(error, refreshReview));
    reviewCard.hidden = false;
  };
  latest.run({ ask, show, fail });
}

onTenantChange(() => (reviewCard.hidden = true));
