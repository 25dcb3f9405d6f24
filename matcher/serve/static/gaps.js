// The Gaps screen: what went unanswered, in groups, and what agents wrote that waits for review.
import { call, callLong, Latest } from "./api.js";
import { openDialog } from "./dialogs.js";
import {
  button,
  card,
  choice,
  element,
  emptyState,
  fill,
  heading,
  percent,
  plural,
  quiet,
  quoted,
  showProgress,
} from "./dom.js";
import { writeReply } from "./editor.js";
import { refreshReview, reviewCard } from "./gaps_review.js";
import { isFilled, textList } from "./lists.js";
import { attempt, noRecordings, problem } from "./problems.js";
import { replyPicker } from "./reply_picker.js";
import { refreshScreens } from "./server.js";
import { isWanted, teach } from "./teaching.js";
import { onTenantChange, tenantPath, tenantWhere } from "./tenant.js";
import { noteChange } from "./undo.js";

const PAGE_SIZE = 15;
const MOST_LISTED = 1000;

const view = { dismissed: false, limit: PAGE_SIZE };
const summary = element("p.quiet", { role: "status" });
const list = element("div.stack", { tabIndex: -1 });
const status = element("div");
const outcome = element("div");
const latest = new Latest(list);

const questionsOf = (gap) => gap.examples.map(({ text }) => text);
const whereOf = (gap) => ({ ...gap.where, ...tenantWhere() });

function join(gap) {
  const examples = questionsOf(gap);
  const place = element("div");
  const onpick = (reply) =>
    attempt(place, async () => {
      const correction = { where: whereOf(gap), right: reply.id, examples: examples.filter(isFilled) };
      if (!correction.examples.length) throw new Error("Keep at least one question.");
      if (!(await isWanted(correction, place)) || !dialog.open) return;
      await teach(correction, `Added ${plural(correction.examples.length, "question")} to ${quoted(reply.text)}`);
      dialog.close();
      refreshScreens();
    });
  const content = [
    textList(examples, {
      title: "These become its questions",
      noun: "Question",
      hint: "Remove any that ask something else.",
    }),
    replyPicker({ messages: [examples[0]], where: whereOf(gap), onpick }),
    element("div.footer", {}, place),
  ];
  const dialog = openDialog("Add to a reply", content, { look: "drawer" });
}

const setDismissed = (gap, dismissed) =>
  attempt(outcome, async () => {
    const [path, body] = ["gaps/dismissals", { where: tenantWhere(), wordings: gap.wordings, dismissed }];
    await call("POST", path, body);
    const reversal = { path, body: { ...body, dismissed: !dismissed } };
    noteChange(`${dismissed ? "Dismissed" : "Brought back"} ${quoted(gap.examples[0].text)}`, { reversal });
    refresh();
  });

function row(gap, index) {
  const [first, ...others] = questionsOf(gap);
  const { nearest } = gap;
  const write = () =>
    writeReply({ questions: questionsOf(gap), metadata: gap.where }, { correction: { where: whereOf(gap) } });
  const actions = view.dismissed
    ? [button("Bring back", () => setDismissed(gap, false))]
    : [
        button("Write a reply", write),
        button("Add to a reply", () => join(gap)),
        button("Dismiss", () => setDismissed(gap, true), "plain"),
      ];
  for (const action of actions) action.setAttribute("aria-describedby", `gap-${index}`);
  return element(
    "li.gap",
    {},
    element(
      "p.count",
      {},
      element("span.number", {}, gap.count.toLocaleString("en")),
      element("span.quiet", {}, gap.count === 1 ? " time" : " times"),
    ),
    element(
      "div.stack.tight",
      {},
      element("h3.text.clamped", { id: `gap-${index}` }, first),
      others.map((text) => element("p.text.clamped.also", {}, text)),
      nearest && quiet(`Nearest reply, at ${percent(nearest.probability)}: `, quoted(nearest.text, 120)),
      element("div.row", {}, actions),
    ),
  );
}

function show({ recorded, unanswered, dismissed, results }) {
  fill(status);
  const counts = `${unanswered.toLocaleString("en")} of ${plural(recorded, "conversation")} got no answer`;
  fill(
    summary,
    recorded > 0 && `${counts}${dismissed ? `; ${dismissed.toLocaleString("en")} of those are dismissed` : ""}.`,
  );
  const more = () => {
    view.limit = Math.min(2 * view.limit, MOST_LISTED);
    refresh();
  };
  const none = view.dismissed
    ? emptyState("Nothing is dismissed")
    : emptyState("No gaps", quiet("Whatever went unanswered has a reply by now, or was dismissed."));
  fill(
    list,
    results.length ? element("ol.divided", {}, results.map(row)) : recorded ? none : noRecordings(),
    results.length === view.limit && view.limit < MOST_LISTED && element("div", {}, button("Show more", more)),
  );
}

function refresh() {
  // A list that is on show is dimmed instead, since a bar above it would move its buttons.
  const onprogress = list.firstChild ? null : showProgress(status, "Grouping what went unanswered…");
  const fail = (error) => {
    fill(list);
    fill(status, problem(error, refresh));
  };
  latest.run({
    ask: (signal) => callLong("GET", tenantPath("v1/gaps", view), undefined, onprogress, signal),
    show,
    fail,
  });
}

const switcher = choice("Which groups", { open: "Open", dismissed: "Dismissed" }, "open", (value) => {
  Object.assign(view, { dismissed: value === "dismissed", limit: PAGE_SIZE });
  fill(list);
  refresh();
});

onTenantChange(() => [list, summary, outcome].forEach((part) => fill(part)));

export const gapsScreen = {
  title: "Gaps",
  refresh() {
    refresh();
    refreshReview();
  },
  node: element(
    "div.stack",
    {},
    heading("Gaps", "What customers asked and got no answer to, the most asked first."),
    reviewCard,
    card("Unanswered", element("div.row.spread", {}, summary, switcher), status, outcome, list),
  ),
};
