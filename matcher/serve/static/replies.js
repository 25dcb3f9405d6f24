// The Replies screen: what the pool holds, searched and paged on the server.
import { call, Latest, request, TYPING_PAUSE_MS } from "./api.js";
import { confirmed } from "./dialogs.js";
import {
  bound,
  button,
  dropdown,
  element,
  emptyState,
  fill,
  heading,
  icon,
  iconButton,
  idLabel,
  keyed,
  ownId,
  plural,
  quiet,
  quoted,
} from "./dom.js";
import { editReply, writeReply } from "./editor.js";
import { asFields } from "./editor_saving.js";
import { attempt, problem } from "./problems.js";
import { saved } from "./saved.js";
import { deleteReply, searchReplies } from "./stored.js";
import { onTenantChange, tenantKey, tenantPath } from "./tenant.js";
import { noteChange } from "./undo.js";

const PAGE_SIZE = 25;
const QUESTIONS_SHOWN = 3;

// `starts` holds the `after` of each page up to the current one, since the server pages only forwards.
const state = saved("replies", { search: "", where: "", starts: [0] });
const list = element("div");
const outcome = element("div");
const filter = element("div.filter");
const summary = element("p.quiet", { role: "status" });
const pager = element("div.row.end");
const headings = element("div.headings.quiet", {}, element("p", {}, "Reply"), element("p", {}, "Example questions"));
const latest = new Latest(list);

function load(delay, withFilters) {
  if (!list.firstChild) fill(list, quiet("Loading the replies…"));
  const ask = async (signal) => {
    if (withFilters) drawFilter(await call("GET", tenantPath("filters"), undefined, signal));
    const { search, where, starts } = state;
    return searchReplies({ search: search.trim(), where, after: starts.at(-1), limit: PAGE_SIZE }, signal);
  };
  const fail = (error) => {
    fill(list, problem(error, refresh));
    fill(summary);
    fill(pager);
  };
  latest.run({ delay, ask, show: showPage, fail });
}

const refresh = () => load(0, true);

function drawFilter(valuesByKey) {
  const keys = Object.keys(valuesByKey).filter((key) => key !== tenantKey());
  const options = keys.flatMap((key) => valuesByKey[key].map((value) => [`${key}=${value}`, `${key}: ${value}`]));
  if (state.where && !options.some(([value]) => value === state.where))
    Object.assign(state, { where: "", starts: [0] });
  const select = dropdown([["", "All replies"], ...options], state.where, (where) => {
    state.where = where;
    restartSearch();
  });
  fill(filter, options.length > 0 && Object.assign(select, { ariaLabel: "Filter by metadata" }));
}

function turnPage(starts) {
  state.starts = starts;
  load();
  if (!document.activeElement.matches(":focus-visible")) search.scrollIntoView({ block: "nearest" });
}

function showPage({ results, next, total, matches }) {
  const { starts } = state;
  if (!results.length && starts.length > 1) return turnPage(starts.slice(0, -1)); // its last reply was deleted
  const first = (starts.length - 1) * PAGE_SIZE + 1;
  const all = plural(total, "reply", "replies");
  const count = state.search.trim() ? `${plural(matches, "match", "matches")} among ${all}` : all;
  fill(summary, matches > PAGE_SIZE ? `${first}–${first + results.length - 1} of ${count}` : count);
  const nothing = total ? emptyState("No reply matches", quiet("Try fewer or other words.")) : emptyPool();
  fill(
    list,
    results.length ? [headings, element("ul.divided", { ariaLabel: "Replies" }, results.map(replyRow))] : nothing,
  );
  // A button with nowhere to go stays, since it may have the focus.
  const turner = (label, to) =>
    keyed(
      label,
      Object.assign(
        button(label, () => to && turnPage(to)),
        { ariaDisabled: !to },
      ),
    );
  const previous = turner("Previous", starts.length > 1 && starts.slice(0, -1));
  fill(pager, matches > PAGE_SIZE && [previous, turner("Next", next !== null && [...starts, next])]);
}

export const emptyPool = () =>
  emptyState(
    "The pool is empty",
    quiet("Bring in the answers that you have: a spreadsheet, an FAQ, or past conversations."),
    element("div", {}, element("a.button", { href: "#import" }, "Import a file")),
  );

function replyRow(reply) {
  const badge = (text) => element("span.badge.clamped", {}, text);
  const name = ownId(reply) || quoted(reply.text, 40);
  const more = reply.questions.length - QUESTIONS_SHOWN;
  const facts = [
    idLabel(reply),
    ...asFields(reply).metadata.map(({ name, value }) => badge(`${name}: ${value}`)),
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
      keyed(
        `edit ${reply.id}`,
        iconButton("edit", `Edit ${name}`, () => attempt(outcome, () => editReply(reply.id))),
      ),
      iconButton("delete", `Delete ${name}`, () => remove(reply)),
    ),
  );
}

async function remove(reply) {
  const warning = [
    element("p.notice.text.clamped", {}, reply.text),
    quiet("Its questions and counterexamples go with it. History keeps it, unless it came from past conversations."),
  ];
  if (!(await confirmed("Delete this reply?", element("div.stack", {}, warning), "Delete"))) return;
  await attempt(outcome, async () => {
    const { revision } = await deleteReply(reply).catch((error) => {
      throw error.status === 412 ? new Error("A colleague has just changed this reply, so it was not deleted.") : error;
    });
    noteChange(`Deleted the reply ${quoted(reply.text)}`, { revisions: [revision] });
  });
  refresh();
}

async function download(format) {
  const href = URL.createObjectURL(await request("GET", tenantPath("v1/export", { format })));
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
  load(delay, !delay);
}

/** A new reply goes to the last page, so it is looked up. */
async function addReply() {
  const reply = await writeReply();
  if (!reply) return;
  search.value = state.search = reply.id;
  state.where = "";
  restartSearch();
}

const search = bound("input", state, "search", {
  type: "search",
  ariaLabel: "Search replies",
  placeholder: "Search words, ids or teams",
  onchanged: () => restartSearch(TYPING_PAUSE_MS),
});
const actions = element(
  "div.row",
  {},
  downloadButton("CSV", "csv"),
  downloadButton("JSON Lines", "jsonl"),
  button([icon("add"), "New reply"], addReply, "primary"),
);
const tools = element("div.row.spread", {}, element("div.row.search", {}, search, filter), summary);

onTenantChange(() => {
  Object.assign(state, { where: "", starts: [0] });
  for (const part of [list, outcome, filter, summary, pager]) fill(part);
});

export const repliesScreen = {
  title: "Replies",
  refresh,
  node: element(
    "div.stack",
    {},
    heading("Replies", "What the pool can say. A change applies from the next message on.", actions),
    element("div.card.stack", {}, tools, outcome, list, pager),
  ),
};
