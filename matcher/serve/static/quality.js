// The Quality screen: mark a sample of answers, see what that supports, and set the pool's threshold by it.
import { call, callLong, Latest } from "./api.js";
import { correct } from "./correct.js";
import { confirmed } from "./dialogs.js";
import {
  bubbles,
  button,
  card,
  dropdown,
  element,
  emptyState,
  field,
  fill,
  heading,
  keyed,
  percent,
  plural,
  quiet,
  showProgress,
} from "./dom.js";
import { attempt, noRecordings, problem } from "./problems.js";
import { forgetMarked, markingCard, showWaiting } from "./quality_marking.js";
import { plot, pointAt } from "./quality_plot.js";
import { saved } from "./saved.js";
import { onTenantChange, tenantPath, tenantWhere } from "./tenant.js";
import { noteChange } from "./undo.js";

const LIMITS = [0.01, 0.02, 0.05, 0.1, 0.2];
const FEW_WAITING = 5;

const state = saved("quality", { maxWrong: 0.05 });
const status = element("div");
const outcome = element("div");
const findings = element("div.stack.tight", { role: "status" });
const saving = element("div.row");
const chart = element("div.stack.tight");
const mistakes = element("ul.divided");
const latest = new Latest(findings);

/** Draws more conversations as the sample runs out. */
async function ask(signal, onprogress) {
  const assess = () =>
    callLong("GET", tenantPath("quality", { max_wrong: state.maxWrong }), undefined, onprogress, signal);
  let quality = await assess();
  while (quality.has_canned && quality.waiting.length < FEW_WAITING) {
    const { drawn } = await call("POST", "quality/draws", { where: tenantWhere() }, signal);
    if (!drawn) return { ...quality, isExhausted: true };
    quality = await assess();
  }
  return quality;
}

function today({ threshold, bound, curve, marked }) {
  const point = pointAt(curve, threshold);
  const measured =
    point &&
    ` By your ${plural(marked, "mark")}, it answers ${percent(point.answered)} of conversations, and ${point.wrong} of ${plural(point.answers, "answer")} ${point.wrong === 1 ? "was" : "were"} wrong.`;
  const outdated =
    bound?.is_outdated && " The replies have changed since that was saved, so it may no longer keep to its limit.";
  return element("p", {}, `The pool now answers when it is at least ${percent(threshold)} sure.`, outdated, measured);
}

function verdict({ supported, overdue, more_marks: more, curve, isExhausted, waiting }) {
  const limit = percent(state.maxWrong);
  const notice = (tone, text) => element(`p.notice.${tone}`, {}, text);
  if (overdue)
    return notice(
      "warn",
      `${plural(overdue, "answer is", "answers are")} new since you passed them. Mark those before you save a threshold.`,
    );
  if (supported) {
    const answered = percent(pointAt(curve, supported)?.answered ?? 0);
    return notice(
      "good",
      `At a threshold of ${percent(supported)}, you can be 95% sure that no more than ${limit} of its answers are wrong. It then answers about ${answered} of conversations.`,
    );
  }
  if (more === null)
    return notice(
      "warn",
      `Too many answers are wrong for any threshold to keep them under ${limit}. Correct the wrong ones below and start a new sample, or allow more.`,
    );
  const wait = isExhausted && more > waiting.length ? " That takes more conversations than there are so far." : "";
  return notice(
    "",
    `Your marks are too few to promise no more than ${limit} wrong. Mark about ${more.toLocaleString("en")} more.${wait}`,
  );
}

const save = () =>
  attempt(outcome, async () => {
    const body = { where: tenantWhere(), max_wrong: state.maxWrong };
    const { threshold, revision } = await callLong("POST", "quality/threshold", body, showProgress(outcome, "Saving…"));
    fill(outcome);
    noteChange(`Set the threshold to ${percent(threshold)}`, { revisions: [revision] });
    refresh();
  });

async function startAgain() {
  const warning = quiet("Your marks stop counting, and other conversations are drawn. The saved threshold stays.");
  if (!(await confirmed("Start a new sample?", warning, "Start anew", { refusal: "Keep my marks" }))) return;
  await attempt(outcome, () => call("POST", "quality/restart", { where: tenantWhere() }));
  forgetMarked();
  refresh();
}

function mistake({ id, messages, where, reply_id, text }) {
  const mend = () => correct({ messages, where: { ...where, ...tenantWhere() }, wrong: { id: reply_id, text } });
  const exchange = bubbles([messages.at(-1), ...(text ? [{ role: "assistant", content: text }] : [])]);
  const action = text
    ? keyed(id, button("Correct it", mend))
    : quiet("The pool no longer gives that answer. The mark still counts.");
  return element("li.stack.tight", {}, exchange, element("div.row.end", {}, action));
}

function show(quality) {
  const { supported, threshold, bound } = quality;
  const noReplies = emptyState(
    "No written replies",
    quiet("This screen measures the replies that a team has written or imported."),
  );
  const obstacle = !quality.recorded ? noRecordings() : !quality.has_canned && noReplies;
  fill(status, obstacle && element("div.card", {}, obstacle));
  workspace.hidden = Boolean(obstacle);
  if (obstacle) return;
  showWaiting(quality.waiting, quality.isExhausted, refresh);
  fill(findings, today(quality), verdict(quality));
  const isSaved = supported === threshold && bound?.max_wrong === state.maxWrong && !bound.is_outdated;
  const canSave = supported && !quality.overdue;
  fill(
    saving,
    canSave &&
      (isSaved
        ? quiet("This threshold is saved.")
        : button(`Save the threshold of ${percent(supported)}`, save, "primary")),
    quality.marked > 0 && button("Start a new sample", startAgain, "plain"),
  );
  fill(chart, quality.curve.length > 0 && plot(quality, state.maxWrong));
  fill(mistakes, quality.mistakes.map(mistake));
  mistakesCard.hidden = !quality.mistakes.length;
}

function refresh() {
  const onprogress = workspace.hidden ? showProgress(status, "Asking the pool the sample again…") : null;
  latest.run({
    ask: (signal) => ask(signal, onprogress),
    show,
    fail: (error) => fill(status, problem(error, refresh)),
  });
}

const limit = dropdown(
  LIMITS.map((share) => [String(share), `${percent(share)} of its answers`]),
  String(state.maxWrong),
  (value) => {
    state.maxWrong = Number(value);
    refresh();
  },
);
const mistakesCard = card("Marked wrong", mistakes);
const workspace = element(
  "div.columns.quality",
  { hidden: true },
  element("div.stack", {}, markingCard, mistakesCard),
  card("What your marks support", field("The bot may be wrong in at most", limit), findings, saving, outcome, chart),
);

onTenantChange(() => (workspace.hidden = true));

export const qualityScreen = {
  title: "Quality",
  refresh,
  node: element(
    "div.stack",
    {},
    heading("Quality", "Check the bot's answers, and choose how sure it must be to give one."),
    status,
    workspace,
  ),
};
