// Marking the pool's answers right or wrong, one after another, by key or by button.
import { call } from "./api.js";
import { bubbles, button, element, emptyState, fill, quiet } from "./dom.js";
import { attempt } from "./problems.js";
import { onTenantChange, tenantWhere } from "./tenant.js";

const TURNS_SHOWN = 6;
const MARKS = { r: ["right", "Right"], w: ["wrong", "Wrong"], s: ["unsure", "Not sure"] };

// `marked` holds what was marked since the page was opened, the last one last.
const state = { waiting: [], marked: [], isExhausted: false, onmarked: null };
const conversation = element("div.stack.tight.marked", { ariaLive: "polite" });
const outcome = element("div");

const send = ({ id, reply_id, said }, mark) =>
  call("POST", "quality/marks", { where: tenantWhere(), id, reply_id, said, mark });

const mark = (value) =>
  attempt(outcome, async () => {
    const [answered] = state.waiting;
    if (!answered) return;
    await send(answered, value);
    state.marked.push(answered);
    state.waiting = state.waiting.filter(({ id }) => id !== answered.id);
    draw();
    state.onmarked();
  });

const goBack = () =>
  attempt(outcome, async () => {
    if (!state.marked.length) return;
    await send(state.marked.at(-1), null);
    state.waiting.unshift(state.marked.pop());
    draw();
    state.onmarked();
  });

function keyButton(key, label, onclick) {
  const control = button([label, element("kbd", { ariaHidden: true }, key.toUpperCase())], onclick);
  return Object.assign(control, { ariaKeyShortcuts: key });
}

const markButtons = Object.entries(MARKS).map(([key, [value, label]]) => keyButton(key, label, () => mark(value)));
const backButton = keyButton("b", "Back", goBack);

function draw() {
  const [answered] = state.waiting;
  for (const control of markButtons) control.ariaDisabled = !answered;
  backButton.ariaDisabled = !state.marked.length;
  if (answered) {
    fill(
      conversation,
      bubbles([...answered.messages.slice(-TURNS_SHOWN), { role: "assistant", content: answered.text }]),
    );
  } else {
    const done = emptyState("Every answer is marked", quiet("More appear as customers write."));
    fill(conversation, state.isExhausted ? done : quiet("Drawing more conversations…"));
  }
}

/** The conversation on show stays first, so that a key never marks one that has not been seen. */
export function showWaiting(waiting, isExhausted, onmarked) {
  const [shown] = state.waiting;
  const isShown = ({ id }) => id === shown?.id;
  Object.assign(state, {
    waiting: [...waiting.filter(isShown), ...waiting.filter((one) => !isShown(one))],
    isExhausted,
    onmarked,
  });
  if (!shown || JSON.stringify(shown) !== JSON.stringify(state.waiting[0])) draw();
}

export const forgetMarked = () => Object.assign(state, { waiting: [], marked: [] });
onTenantChange(forgetMarked);

export const markingCard = element(
  "section.card.stack",
  {},
  element(
    "div",
    {},
    element("h2", {}, "Is the last answer right?"),
    quiet("Conversations come at random, with customers' details left out."),
  ),
  element("div.row", {}, markButtons, backButton),
  outcome,
  conversation,
);

addEventListener("keydown", (event) => {
  const isPlain = !(event.ctrlKey || event.metaKey || event.altKey || event.repeat);
  const isElsewhere = event.target.closest("input, select, textarea, dialog");
  if (!isPlain || isElsewhere || !markingCard.isConnected || markingCard.closest("[hidden]")) return;
  const key = event.key.toLowerCase();
  if (Object.hasOwn(MARKS, key)) mark(MARKS[key][0]);
  else if (key === "b") goBack();
});
