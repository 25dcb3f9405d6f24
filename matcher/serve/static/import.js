// The Import screen: a file is read and previewed, and stored only once that is confirmed.
import { callLong, Latest } from "./api.js";
import { button, element, emptyState, fill, heading, plural, quiet, quoted, showProgress } from "./dom.js";
import { choiceControls, choicesQuery, isMisread, noChoices } from "./import_choices.js";
import { hasChanges, previewParts, skippedCount, skippedRows } from "./import_preview.js";
import { attempt, inPlainWords, problem, sentence } from "./problems.js";
import { checkServer, server } from "./server.js";
import { onTenantChange, tenantPath } from "./tenant.js";
import { noteChange } from "./undo.js";

const FORMS = "A spreadsheet, an FAQ in Markdown or as Q: and A: lines, another bot's export, or past conversations.";
const ASKS = {
  columns: "Say below what it holds.",
  roles: "Say below who that is.",
  encoding: "Say below how it was saved.",
  date_order: "Say below which it is.",
  format: "Say below what is in it.",
};

const state = { file: null, chosen: noChoices() };
const choices = element("div.stack");
const preview = element("div.stack");
const status = element("div");
const title = element("h2.text", { tabIndex: -1 });
const latest = new Latest(preview);
const megabytes = () => Math.floor((server.session.limits.file_bytes / 2 ** 20) * 10) / 10;

function send(more, onprogress, signal) {
  const query = [
    ["name", state.file.name],
    ["skip_bad_rows", true],
    ...choicesQuery(state.chosen),
    ...Object.entries(more),
  ];
  return callLong("POST", tenantPath("v1/import", query), state.file, onprogress, signal);
}

const isStoring = () => choices.inert;
const setStoring = (value) => (choices.inert = cancelButton.disabled = value);

function reset() {
  latest.cancel();
  Object.assign(state, { file: null, chosen: noChoices() });
  for (const part of [choices, preview, status, result]) fill(part);
  work.hidden = true;
}

/** Rasa keeps its questions and its answers in several files, which are one to the server. */
async function take(files) {
  if (!files.length || isStoring()) return;
  reset();
  const refuse = (message) => fill(result, problem(new Error(message)));
  if (files.length > 1 && !files.every(({ name }) => /\.ya?ml$/i.test(name)))
    return refuse("Import one file at a time.");
  const whole = new Blob(files.flatMap((file, index) => (index ? ["\n---\n", file] : [file])));
  if (whole.size > server.session.limits.file_bytes)
    return refuse(`${quoted(files[0].name)} is over the limit of ${megabytes()} MB. Split it, and import each part.`);
  // A copy, so that what is stored is what was shown, even if the file is saved again meanwhile.
  const content = await whole.arrayBuffer().catch(() => null);
  if (!content) return refuse("That cannot be opened. If it is a folder, choose a file in it.");
  state.file = new File([content], files[0].name);
  title.textContent = files.map(({ name }) => name).join(", ");
  work.hidden = false;
  title.focus();
  load();
}

function load() {
  const onprogress = showProgress(status, "Reading the file…");
  fill(preview);
  latest.run({ ask: (signal) => send({}, onprogress, signal), show, fail });
}

function fail(error) {
  const { file, cause, choice } = error.body ?? {};
  if (!file) return fill(status, problem(error, load));
  const message = `${sentence(inPlainWords(cause))} ${ASKS[choice] ?? ""}`;
  fill(status, element(`p.notice.${choice ? "warn" : "bad"}`, { role: "alert" }, message));
  fill(choices, choiceControls(error.body, state.chosen, load));
  fill(preview, skippedRows(error.body));
}

function show(answer) {
  if (isMisread(answer, state.chosen))
    return fail({ body: { ...answer, cause: "Past conversations need a column for each of the three below." } });
  fill(status, element("p.quiet", { role: "status" }, `Read as ${answer.file.form}. Nothing is stored yet.`));
  fill(choices, choiceControls(answer, state.chosen, load));
  const outcome = element("div");
  const label = answer.conflicts.count ? "Import, and replace those changes" : "Import";
  const action = hasChanges(answer)
    ? button(label, () => attempt(outcome, () => store(answer, outcome)), answer.conflicts.count ? "danger" : "primary")
    : quiet("This file would change nothing.");
  const footer = element("div.stack.tight.footer", {}, outcome, element("div.row.end", {}, action));
  fill(preview, previewParts(answer), footer);
}

async function store(answer, outcome) {
  const { added, changed, chats, conflicts, revision } = answer;
  const { name } = state.file;
  let stored;
  setStoring(true);
  try {
    stored = await send(
      { confirm: true, force: conflicts.count > 0, revision: String(revision) },
      showProgress(outcome, "Importing…"),
    );
  } catch (error) {
    if (![409, 412].includes(error.status)) throw error;
    fill(
      result,
      problem(new Error("Someone changed the pool meanwhile, so nothing was stored. Check the new preview.")),
    );
    return load();
  } finally {
    setStoring(false);
  }
  const counts = chats
    ? plural(chats, "conversation")
    : `${plural(added.count, "new reply", "new replies")} and ${changed.count.toLocaleString("en")} changed`;
  if (added.count || changed.count) noteChange(`Imported ${quoted(name)}`, { revisions: [stored.revision] });
  reset();
  const done = element(
    "div.notice.good.row.spread",
    { role: "status", tabIndex: -1 },
    element("p", {}, `Imported ${quoted(name)}: ${counts}; ${skippedCount(answer).toLocaleString("en")} skipped.`),
    element(
      "div.row",
      {},
      element("a", { href: "#chat" }, "Try them in Chat"),
      element("a", { href: "#replies" }, "See the replies"),
    ),
  );
  fill(result, done);
  done.focus();
  checkServer(); // the file may have brought tenants
}

const input = element("input", { type: "file", multiple: true, hidden: true, ariaLabel: "File" });
input.onchange = () => {
  take([...input.files]);
  input.value = "";
};
const limit = quiet();
const dropZone = element(
  "div.card.drop",
  {},
  emptyState(
    "Drop a file here",
    quiet(FORMS),
    element(
      "div",
      {},
      button("Choose a file", () => input.click(), "primary"),
    ),
    limit,
  ),
  input,
);
const result = element("div");
const cancel = () => {
  reset();
  dropZone.querySelector("button").focus();
};
const cancelButton = button("Cancel", cancel);
const work = element(
  "section.card.stack",
  { hidden: true },
  element("div.row.spread", {}, title, cancelButton),
  status,
  choices,
  preview,
);
const node = element(
  "div.stack.import",
  {},
  heading("Import", "Bring in the answers that you have. You see what changes before it is stored."),
  result,
  dropZone,
  work,
);

// On the whole window, since a browser opens a file that is dropped beside the zone, and leaves the page.
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    dropZone.classList.toggle("over", name === "dragover");
    if (name !== "drop" || !server.session?.can_edit || document.querySelector("dialog")) return;
    location.hash = "#import";
    take([...event.dataTransfer.files]);
  });
}

onTenantChange(reset);

export const importScreen = { title: "Import", node, refresh: () => fill(limit, `Up to ${megabytes()} MB.`) };
