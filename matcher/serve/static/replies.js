// The Replies screen: what the pool holds, searched and paged on the server.
import { call, Latest, replyPath, request, searchReplies, TYPING_PAUSE_MS } from "./api.js";
import { confirmed } from "./dialogs.js";
import { bound, button, element, emptyState, fill, heading, icon, iconButton, plural, quiet, toast } from "./dom.js";
import { editReply, writeReply } from "./editor.js";
import { writeValue } from "./lists.js";
import { attempt, noPool, poolNeedsKey, problem } from "./problems.js";
import { saved } from "./saved.js";
import { canEdit, server } from "./server.js";

const PAGE_SIZE = 25;
const QUESTIONS_SHOWN = 3;

// `starts` holds the `after` of each page up to the current one, since the server pages only forwards.
const state = saved("replies", { search: "", starts: [0] });
const list = element("div");
const outcome = element("div");
const summary = element("p.quiet", { role: "status" });
const pager = element("div.row.end");
const headings = element("div.headings.quiet", {}, element("p", {}, "Reply"), element("p", {}, "Example questions"));
const latest = new Latest(list);

function load(delay) {
  latest.run({
    delay,
    ask: (signal) => searchReplies({ search: state.search, after: state.starts.at(-1), limit: PAGE_SIZE }, signal),
    show: showPage,
    fail(error) {
      fill(
        list,
        problem(error, () => load()),
      );
      fill(summary);
      fill(pager);
    },
  });
}

function turnPage(starts) {
  state.starts = starts;
  load();
  search.scrollIntoView({ block: "nearest" });
}

function showPage({ results, next, total }) {
  const { starts } = state;
  if (!results.length && starts.length > 1) return turnPage(starts.slice(0, -1)); // its last reply was deleted
  const first = (starts.length - 1) * PAGE_SIZE + 1;
  const range = results.length
    ? `${state.search.trim() ? "Matches" : "Showing"} ${first}–${first + results.length - 1} · `
    : "";
  fill(summary, `${range}${plural(total, "reply", "replies")} in the pool`);
  const nothing = total
    ? emptyState("No reply matches", quiet("Try fewer or other words."))
    : emptyState(
        "The pool is empty",
        quiet("Write a reply here, or bring in a spreadsheet of them."),
        element("a", { href: "#import" }, "Import a file"),
      );
  fill(
    list,
    results.length ? [headings, element("ul.divided", { ariaLabel: "Replies" }, results.map(replyRow))] : nothing,
  );
  fill(
    pager,
    starts.length > 1 && button("Previous", () => turnPage(starts.slice(0, -1))),
    next !== null && button("Next", () => turnPage([...starts, next])),
  );
}

function replyRow(reply) {
  const badge = (text) => element("span.badge.clamped", {}, text);
  const more = reply.questions.length - QUESTIONS_SHOWN;
  const facts = [
    element("code.quiet", {}, reply.id),
    ...Object.entries(reply.metadata).map(([name, value]) => badge(`${name}: ${writeValue(value)}`)),
    reply.counterexamples.length > 0 && badge(plural(reply.counterexamples.length, "counterexample")),
    reply.count > 0 && badge(`used ${plural(reply.count, "time")}`),
  ];
  const questions = reply.questions
    .slice(0, QUESTIONS_SHOWN)
    .map((question) => element("p.text.clamped", {}, question));
  return element(
    "li.reply",
    {},
    element("div.stack.tight", {}, element("p.text.clamped", {}, reply.text), element("div.row", {}, facts)),
    element(
      "div.quiet",
      {},
      questions.length ? questions : "No example questions",
      more > 0 && element("em", {}, `and ${more} more`),
    ),
    element(
      "div.row",
      {},
      iconButton("edit", `Edit ${reply.id}`, () => attempt(outcome, () => editReply(reply.id, reply.metadata))),
      iconButton("delete", `Delete ${reply.id}`, () => remove(reply)),
    ),
  );
}

async function remove(reply) {
  const warning = [
    element("p.notice.text.clamped", {}, reply.text),
    quiet("Its questions and counterexamples go with it. The pool's history keeps it, unless it came from chats."),
  ];
  if (!(await confirmed("Delete this reply?", element("div.stack", {}, warning), "Delete"))) return;
  await attempt(outcome, async () => {
    await call("DELETE", await replyPath(reply.id, reply.metadata));
    toast(`Deleted ${reply.id}.`);
  });
  load();
}

async function download(format) {
  const href = URL.createObjectURL(await request("GET", `v1/export?format=${format}`));
  element("a", { href, download: `replies.${format}` }).click();
  URL.revokeObjectURL(href);
}

const downloadButton = (label, format) =>
  button([icon("download"), element("span.unseen", {}, "Download "), label], () =>
    attempt(outcome, () => download(format)),
  );

function restartSearch(delay) {
  state.starts = [0];
  fill(pager); // its buttons belong to the former search
  load(delay);
}

/** A new reply goes to the last page, so it is looked up. */
async function addReply() {
  const reply = await writeReply();
  if (!reply) return;
  search.value = state.search = reply.id;
  restartSearch();
}

const search = bound("input", state, "search", {
  type: "search",
  ariaLabel: "Search replies",
  placeholder: "Search replies, questions and ids",
  onchanged: () => restartSearch(TYPING_PAUSE_MS),
});
const actions = element(
  "div.row",
  {},
  downloadButton("CSV", "csv"),
  downloadButton("JSON Lines", "jsonl"),
  button([icon("add"), "New reply"], addReply, "primary"),
);
const table = element("div.card.stack", {}, element("div.row.spread", {}, search, summary), outcome, list, pager);
const unavailable = element("div.card");

export const repliesScreen = {
  title: "Replies",
  node: element(
    "div.stack",
    {},
    heading("Replies", "What the pool can say. A change applies from the next message on.", actions),
    unavailable,
    table,
  ),
  refresh() {
    unavailable.hidden = canEdit() || !server.health;
    table.hidden = actions.hidden = !unavailable.hidden;
    if (unavailable.hidden) load();
    else fill(unavailable, server.health.pool ? poolNeedsKey() : noPool());
  },
};
