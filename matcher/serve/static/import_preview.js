// What a file would add, change and skip.
import { replyDifferences } from "./differences.js";
import { badge, element, idLabel, plural, quiet, quoted } from "./dom.js";
import { inPlainWords, sentence } from "./problems.js";

const OPEN_UP_TO = 5;

/** `listed` has a `count`, and its first `results`. */
function section(title, listed, draw, open = listed.count <= OPEN_UP_TO) {
  const more = listed.count - listed.results.length;
  return (
    listed.count > 0 &&
    element(
      "details",
      { open },
      element("summary", {}, title),
      element(
        "ul.divided",
        {},
        listed.results.map((item) => element("li.stack.tight", {}, draw(item))),
      ),
      more > 0 && quiet(`And ${more.toLocaleString("en")} more.`),
    )
  );
}

// A conflict starts with its reply's id, which may be only a digest.
const withoutDigest = (conflict) => sentence(conflict.replace(/^[^:]*\b[0-9a-f]{20}: /, ""));

const reasons = ({ file, skipped }) => Object.entries({ ...file.skipped, ...skipped });
export const skippedCount = (preview) => reasons(preview).reduce((sum, [, count]) => sum + count, 0);

/** Why rows were skipped, also in a file of which nothing could be read. */
export function skippedRows(answer) {
  const { bad_rows: bad, left_out: leftOut } = answer.file;
  const lines = [
    ...reasons(answer).map(
      ([reason, count]) => `${count.toLocaleString("en")} ${reason === "bad" ? "that cannot be read" : reason}`,
    ),
    ...Object.entries(leftOut).map(([part, count]) => `${plural(count, part)} left out`),
    ...bad.map(({ place, cause }) => sentence(`${place}: ${inPlainWords(cause)}`)),
  ];
  const listed = { count: lines.length, results: lines };
  return section(
    "Skipped, and why",
    listed,
    (line) => element("p.text", {}, line),
    bad.length > 0 || lines.length <= OPEN_UP_TO,
  );
}

export const hasChanges = ({ added, changed, chats, file }) =>
  Boolean(added.count || changed.count || chats || file.found["other exported record"]);

function warning(title, listed, draw) {
  const more = listed.count - OPEN_UP_TO;
  const lines = listed.results.slice(0, OPEN_UP_TO).map((item) => element("p.text", {}, draw(item)));
  return (
    listed.count > 0 &&
    element("div.notice.warn.stack.tight", {}, element("strong", {}, title), lines, more > 0 && `And ${more} more.`)
  );
}

const newReply = ({ text, questions }) =>
  element(
    "div.columns",
    {},
    element("p.text.clamped", {}, text),
    element("p.quiet.text.clamped", {}, questions.join("\n") || "No example questions"),
  );

export function previewParts(preview) {
  const { added, changed, mined, chats, templates, file } = preview;
  const figures = chats
    ? { Conversations: chats, "Replies from them": mined.count, Skipped: skippedCount(preview) }
    : { New: added.count, Changed: changed.count, "As they are": preview.unchanged, Skipped: skippedCount(preview) };
  const figure = ([name, count]) =>
    element("div", {}, element("dt.quiet", {}, name), element("dd.figure", {}, count.toLocaleString("en")));
  const note = (text) => element("p.notice", {}, text);
  return [
    element("dl.figures", {}, Object.entries(figures).map(figure)),
    warning(
      "This would undo changes that were made here. To keep them, download the replies and edit that file.",
      preview.conflicts,
      withoutDigest,
    ),
    warning(
      "Other replies already have these questions. Edit those afterwards, or the two will compete.",
      preview.clashes,
      quoted,
    ),
    chats > 0 &&
      note(
        "Customers' details are replaced by placeholders. A reply is kept once two conversations have used it. Undo cannot take these back.",
      ),
    added.count > 0 &&
      !file.found.question &&
      note("No reply in this file has an example question. The pool finds replies far better with some."),
    templates > 0 &&
      note(
        `${plural(templates, "reply has", "replies have")} placeholders, and will be sent only when those are filled in.`,
      ),
    skippedRows(preview),
    section("Changed replies", changed, ({ id, text, before, after }) => [
      idLabel({ id }),
      !after.text && quiet("On the reply ", quoted(text, 100)),
      replyDifferences(before, after),
    ]),
    section("New replies", added, newReply, true),
    section(
      "Replies from the conversations",
      mined,
      (reply) =>
        element("p", {}, element("span.text", {}, reply.text), " ", badge(plural(reply.chats, "conversation"))),
      true,
    ),
  ];
}
