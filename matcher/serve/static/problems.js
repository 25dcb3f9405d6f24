// What went wrong, and what to do about it.
import { credentials, RequestError } from "./api.js";
import { openDialog } from "./dialogs.js";
import { button, element, emptyState, field, fill, quiet } from "./dom.js";
import { server, tryKey } from "./server.js";

const code = (text) => element("code", {}, text);
const notice = (tone, text, action) => element(`div.notice.${tone}.row.spread`, {}, element("p", {}, text), action);
const keyMessage = () =>
  credentials.key ? "The server does not accept this API key." : "This server needs its API key.";

/** The server's message without its advice to programmers, which names options and fields. */
export function inPlainWords(message) {
  const [cause, ...advice] = message.replace(/ \(--[\w-]+\)/g, "").split("; ");
  const text = [cause, ...advice.filter((clause) => !/--[a-z]|[a-z]_[a-z]|`|=True/.test(clause))].join("; ");
  const counted = (_, list, index) => `${list.replace(/s$/, "")} ${Number(index) + 1}`;
  const plain = text.replace(/\b(messages|candidates|questions|counterexamples|examples)\[(\d+)\]/g, counted);
  return /[.!?]$/.test(plain) ? plain : `${plain}.`;
}

export const sentence = (text) => text.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));

/** A failed action, with `retry` as a button where trying again can help. */
export function problem(error, retry) {
  const again = retry && button("Try again", retry);
  let node;
  if (!(error instanceof RequestError)) node = notice("bad", error.message);
  else if (error.status === 0)
    node = notice("warn.passing", "The server does not answer. What you typed is kept.", again);
  else if (error.status === 401) node = notice("warn.passing", keyMessage(), button("Enter the key", askForKey));
  else if (error.status === 429 || error.status >= 500)
    node = notice("bad", `The server failed: ${inPlainWords(error.message)}`, again);
  else node = notice("bad", sentence(inPlainWords(error.message)));
  return Object.assign(node, { role: "alert" });
}

/** Remove the notices of an outage or a wrong key, once that is over. */
export function clearPassedProblems() {
  if (server.gone || server.locked) return;
  for (const node of document.querySelectorAll(".passing")) fill(node.parentElement);
}

/** Runs one change at a time, and shows its failure in `place`. */
export async function attempt(place, change) {
  if (place.ariaBusy === "true") return;
  place.ariaBusy = true;
  fill(place);
  try {
    await change();
  } catch (error) {
    fill(place, problem(error));
    place.scrollIntoView({ block: "nearest" });
  } finally {
    place.ariaBusy = false;
  }
}

/** The notice that applies to every screen, if any. */
export function serverNotice() {
  if (server.gone) {
    return notice("bad", "The server does not answer. Check that it is running; this page reconnects by itself.");
  }
  if (server.locked) return notice("warn", keyMessage(), button("Enter the key", askForKey));
  const error = server.health?.pool_error;
  return error && notice("bad", `The pool cannot answer: ${error}`);
}

let keyDialog;

export function askForKey() {
  if (keyDialog?.open) return;
  const input = element("input", { type: "password", required: true, autofocus: true, autocomplete: "off" });
  const outcome = element("div", { role: "alert" });
  const sayRefused = () =>
    fill(outcome, notice("bad", "The server does not accept that key. Copy it again, or ask whoever runs the server."));
  const onsubmit = async (event) => {
    event.preventDefault();
    await tryKey(input.value);
    if (server.gone) fill(outcome, problem(new RequestError(0)));
    else if (server.locked) sayRefused();
    else keyDialog.close();
  };
  if (server.locked && credentials.key) sayRefused();
  const hint = [
    "It is the server's ",
    code("MATCHER_API_KEY"),
    ", or the end of the link that ",
    code("matcher console"),
    " prints. Only this tab keeps it.",
  ];
  const submit = element("div.row.end", {}, element("button.primary", {}, "Use this key"));
  keyDialog = openDialog(
    "Enter the API key",
    element("form.stack", { onsubmit }, field("API key", input, hint), outcome, submit),
  );
}

export const noPool = () =>
  emptyState(
    "This server has no pool of replies",
    quiet(
      "Start it with ",
      code("matcher serve --pool replies.db"),
      ", or run ",
      code("matcher console"),
      " to get an example pool.",
    ),
    element("a", { href: "#rank" }, "Rank candidates of your own"),
  );

export const noRecordings = () =>
  emptyState(
    "No conversations yet",
    quiet(
      server.session.records
        ? "They appear here once customers have written to the bot. What you try in Chat does not count."
        : "This screen needs customers' real conversations. Ask whoever runs the bot to turn on recording.",
    ),
  );

export const poolNeedsKey = () => (server.health?.needs_key ? keyCannotEdit() : serverHasNoKey());

const keyCannotEdit = () =>
  emptyState(
    server.locked ? "This needs the API key" : "This key cannot edit",
    quiet("Only the server's API key can read or change stored replies. Ask whoever runs the server for it."),
    element("div", {}, button("Enter the API key", askForKey)),
  );

const serverHasNoKey = () =>
  emptyState(
    "Stored replies need an API key",
    quiet(
      "A server without an API key lets no one read or change them. Set ",
      code("MATCHER_API_KEY"),
      " and start it again.",
    ),
  );
