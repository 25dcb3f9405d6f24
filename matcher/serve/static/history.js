// The History screen: each change with its old and new text, and the ways back.
import { call, Latest } from "./api.js";
import { confirmed } from "./dialogs.js";
import { oldAndNew, replyDifferences } from "./differences.js";
import {
  badge,
  button,
  element,
  emptyState,
  fill,
  heading,
  keyed,
  percent,
  plural,
  quiet,
  quoted,
  showProgress,
} from "./dom.js";
import { attempt, problem } from "./problems.js";
import { onTenantChange, tenantPath, tenantWhere } from "./tenant.js";
import { noteChange, takeBack } from "./undo.js";

const PAGE_SIZE = 20;
const MOST_LISTED = 1000;
const OPEN_UP_TO = 3; // changes
const TITLES = {
  add: "Replies added",
  import: "A file imported",
  sync: "A file synced",
  update: "A reply edited",
  remove: "Replies deleted",
  correction: "An answer corrected",
  feedback: "Feedback given",
  calibrate: "The threshold set",
  undo: "A change taken back",
  restore: "An earlier version restored",
};
const VERDICTS = { accepted: "Right for", rejected: "Wrong for", written: "Written for" };

const list = element("div.stack");
const outcome = element("div");
const latest = new Latest(list);
let limit = PAGE_SIZE;

const when = ({ time }) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
const titleOf = ({ command }) => TITLES[command] ?? "The pool changed";
const ask = (signal) => call("GET", tenantPath("revisions", { limit }), undefined, signal);

function describe({ kind, text, before, after }) {
  const about = text && !(before?.text || after?.text) && quiet("On the reply ", quoted(text, 100));
  if (kind === "reply") return [about, replyDifferences(before, after)];
  if (kind === "feedback") {
    const said = (verdict) => verdict && `${VERDICTS[verdict.verdict]} ${quoted(verdict.message, 200)}`;
    return [about, oldAndNew(said(before), said(after), ["− Feedback", "+ Feedback"])];
  }
  const [had, has] = [before, after].map((state) => state?.weights?.["bound.threshold"]);
  if (had === has) return quiet("The pool's percentages were tuned to your own conversations.");
  return oldAndNew(...[had, has].map((value) => (value ? `A threshold of ${percent(value)}` : "The usual threshold")));
}

const takeBackOnly = (revision) =>
  attempt(outcome, async () => {
    const made = await takeBack({ revisions: [revision.revision] }, showProgress(outcome, "Taking it back…"));
    fill(outcome);
    noteChange(`Took back “${titleOf(revision)}” of ${when(revision)}`, { revisions: [made] });
    refresh();
  });

const restore = (revision) =>
  attempt(outcome, async () => {
    const later = (await ask()).results.filter((other) => other.revision > revision.revision);
    const warning = quiet(
      `The replies, their corrections and the threshold become what they were after this change of ${when(revision)}. `,
      `That takes back ${plural(later.length, "later change")}, whoever made them. You can undo it.`,
    );
    if (!(await confirmed("Restore this version?", warning, "Restore", { refusal: "Cancel", tone: "primary" }))) return;
    showProgress(outcome, "Restoring…");
    const made = await call("POST", "v1/restore", { revision: revision.revision, where: tenantWhere() });
    fill(outcome);
    noteChange(`Restored the version of ${when(revision)}`, { revisions: [made.revision] });
    refresh();
  });

function row(revision, index) {
  const { changes, count } = revision;
  const id = `revision-${revision.revision}`;
  const action = (label, onclick) => {
    const control = keyed(`${label} ${id}`, button(label, onclick));
    control.setAttribute("aria-describedby", id);
    return control;
  };
  const details = [
    element(
      "ul.divided",
      {},
      changes.map((change) => element("li.stack.tight", {}, describe(change))),
    ),
    count > changes.length && quiet(`And ${plural(count - changes.length, "more change")}.`),
  ];
  return element(
    "li.card.stack",
    {},
    element(
      "div.row.spread",
      {},
      element(
        "div",
        { id },
        element("h2", {}, titleOf(revision), " ", !index && badge("now", "good")),
        quiet(when(revision)),
      ),
      element(
        "div.row",
        {},
        action("Take back only this", () => takeBackOnly(revision)),
        index > 0 && action("Restore this version", () => restore(revision)),
      ),
    ),
    count > OPEN_UP_TO ? element("details", {}, element("summary", {}, plural(count, "change")), details) : details,
  );
}

function show({ results }) {
  const older = () => {
    limit = Math.min(2 * limit, MOST_LISTED);
    refresh();
  };
  const nothing = emptyState("Nothing has changed yet", quiet("Each import, edit and correction will be listed here."));
  fill(
    list,
    results.length ? element("ol.stack", {}, results.map(row)) : element("div.card", {}, nothing),
    results.length === limit && limit < MOST_LISTED && element("div", {}, button("Show older changes", older)),
  );
}

function refresh() {
  if (!list.firstChild) fill(list, quiet("Loading the history…"));
  latest.run({ ask, show, fail: (error) => fill(list, problem(error, refresh)) });
}

onTenantChange(() => [list, outcome].forEach((part) => fill(part)));

export const historyScreen = {
  title: "History",
  refresh,
  node: element(
    "div.stack",
    {},
    heading("History", "What everyone has changed, newest first. Replies from past conversations have no history."),
    outcome,
    list,
  ),
};
