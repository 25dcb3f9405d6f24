// Feedback for the pool. The last piece stays in view, so that a mistake can be undone.
import { call, patchReply, replyPath, tenantQuery } from "./api.js";
import { replyOptions } from "./chat_state.js";
import { button, element, fill } from "./dom.js";
import { attempt } from "./problems.js";
import { refreshScreens } from "./server.js";

export const lastFeedback = element("div", { role: "status" });

const EXAMPLE_LISTS = ["questions", "counterexamples"];
const wordsOf = (text) =>
  text
    .toLowerCase()
    .replace(/[\s.,!?。，！？]+/gu, " ")
    .trim();

/** Returns a function that erases the feedback. The filters go with it, so that it holds for their tenant alone. */
async function sendFeedback(messages, id, accepted) {
  const metadata = replyOptions().where;
  const receipt = await call("POST", "v1/feedback", { messages, reply_id: id, accepted, metadata });
  const tenant = await tenantQuery(metadata);
  return () =>
    call("DELETE", `v1/chats/${receipt.id}${tenant}`).catch((error) => {
      // A rejection is gone already if its message has since become the reply's question again.
      if (error.status !== 404) throw error;
    });
}

/** Put `example` in one of a reply's two lists and take it out of the other. Returns a function that reverses this. */
async function moveExample(id, example, list) {
  const isExample = (text) => wordsOf(text) === wordsOf(example);
  const path = await replyPath(id, replyOptions().where);
  const rewrite = (reply, additions) => {
    const lists = EXAMPLE_LISTS.map((name) => [
      name,
      [...reply[name].filter((text) => !isExample(text)), ...additions(name)],
    ]);
    return patchReply(path, reply, Object.fromEntries(lists));
  };
  const before = await call("GET", path);
  if (!before.questions.length) return () => {}; // such a reply is found by its history, which feedback adds to
  await rewrite(before, (name) => (name === list ? [example] : []));
  return async () => rewrite(await call("GET", path), (name) => before[name].filter(isExample));
}

/**
 * Record that `messages` should get the reply with the id `right`, and not the one with the id `wrong`. Either may be
 * absent. The text `example`, if given, becomes a question of the first and a counterexample of the second.
 */
export async function teach({ messages, right, wrong, example }) {
  const reversals = [];
  const reverse = async () => {
    for (; reversals.length; reversals.pop()) await reversals.at(-1)();
  };
  try {
    if (wrong) reversals.push(await sendFeedback(messages, wrong, false));
    if (right) reversals.push(await sendFeedback(messages, right, true));
    if (wrong && example) reversals.push(await moveExample(wrong, example, "counterexamples"));
    if (right && example) reversals.push(await moveExample(right, example, "questions"));
  } catch (error) {
    await reverse().catch(() => {}); // the first error is the one to show
    throw error;
  }
  offerUndo(right ? "The pool has learned the right reply." : "The pool has learned what does not fit.", reverse);
}

function offerUndo(message, reverse) {
  const outcome = element("div");
  const undo = () =>
    attempt(outcome, async () => {
      await reverse();
      fill(lastFeedback, element("p.notice", {}, "The pool has forgotten that."));
      refreshScreens();
    });
  fill(
    lastFeedback,
    element("div.notice.good.row.spread", {}, element("p", {}, message), button("Undo", undo, "plain")),
    outcome,
  );
}
