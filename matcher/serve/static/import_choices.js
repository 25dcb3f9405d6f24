// The choices that say how a file is read: its columns, its speakers, its dates and its letters.
import { dropdown, element, field, keyed, quiet, quoted } from "./dom.js";

const KINDS = {
  replies: {
    reply: "The reply",
    question: "Example questions",
    counterexample: "Counterexamples",
    id: "The reply's id",
  },
  chats: { conversation: "The conversation's id", speaker: "Who wrote it", text: "The message" },
  exchanges: {
    conversation: "The conversation's id",
    question: "What the customer wrote",
    reply: "What the agent wrote",
  },
};
const UNSET = ["", "Choose…"];
const HOLDS = [
  UNSET,
  ["replies", "Replies to send"],
  ["chats", "Past conversations, a message on each row"],
  ["exchanges", "Past conversations, a message and its answer on each row"],
];
const ROLES = [UNSET, ["user", "The customer"], ["assistant", "An agent"], ["skip", "Leave these out"]];
const SETTINGS = {
  encoding: [
    "How was the file saved?",
    [
      ["", "UTF-8, as most are"],
      ["windows-1252", "By Excel, in a Western language"],
      ["utf-16", "As Unicode Text"],
      ["windows-1250", "By Excel, in a Central European language"],
      ["windows-1251", "By Excel, in Cyrillic"],
      ["gb18030", "By Excel, in Chinese"],
      ["shift-jis", "By Excel, in Japanese"],
    ],
  ],
  date_order: ["Which day is 01/02/2026?", [UNSET, ["dmy", "1 February"], ["mdy", "2 January"]]],
  format: [
    "What is in the file?",
    [
      UNSET,
      ["txt", "One reply on each line"],
      ["md", "Headings, each above its answer"],
      ["csv", "A table with a header"],
    ],
  ],
};
const MOST_SPEAKERS = 12;

export const noChoices = () => ({ holds: "", columns: {}, roles: new Map(), encoding: "", date_order: "", format: "" });

/** As the pairs of a query. */
export const choicesQuery = (chosen) => [
  ...Object.entries(chosen.columns).map(([kind, title]) => ["column", `${kind}=${title}`]),
  ...[...chosen.roles].map(([name, role]) => ["role", role && `${name}=${role}`]),
  ...Object.keys(SETTINGS).map((name) => [name, chosen[name]]),
];

/** What the server took a table for. It is empty where it could not tell. */
function understoodAs({ message, file }) {
  if (Object.values(file.columns).includes("speaker")) return "chats";
  if (message) return "";
  return file.found.chat ? "exchanges" : "replies";
}

/** Whether the file was read as replies, though it is said to hold customers' words. It must not be stored so. */
export const isMisread = ({ file }, { holds }) => ["chats", "exchanges"].includes(holds) && !file.found.chat;

function columnChoices(answer, chosen, onchanged) {
  const { columns } = answer.file;
  const titles = Object.keys(columns);
  const readAs = (kind) => chosen.columns[kind] ?? titles.find((title) => columns[title] === kind) ?? "";
  const holds = chosen.holds || understoodAs(answer);
  const chooseHolds = (value) => {
    const reply = readAs("reply") || readAs("text");
    chosen.holds = value;
    chosen.columns = value === "replies" ? { conversation: "", ...(reply && { reply }) } : {};
    onchanged();
  };
  const control = ([kind, label]) => {
    const select = dropdown([["", "None"], ...titles.map((title) => [title, title])], readAs(kind), (title) => {
      const others = Object.keys(KINDS[holds]).filter((other) => title && other !== kind && readAs(other) === title);
      Object.assign(chosen.columns, Object.fromEntries(others.map((other) => [other, ""])), { [kind]: title });
      chosen.holds = holds;
      if (holds === "replies") chosen.columns.conversation = "";
      onchanged();
    });
    return field(label, keyed(kind, select));
  };
  const further = (kind, lead) => {
    const rest = titles.filter((title) => columns[title] === kind && (kind === "metadata" || title !== readAs(kind)));
    return holds === "replies" && rest.length > 0 && quiet(`${lead}: ${rest.join(", ")}.`);
  };
  return [
    element(
      "div.columns",
      {},
      field("The file holds", keyed("holds", dropdown(HOLDS, holds, chooseHolds))),
      element("div"),
    ),
    holds && element("div.fields", {}, Object.entries(KINDS[holds]).map(control)),
    further("question", "More questions come from"),
    further("metadata", "Kept with each reply, to filter on"),
  ];
}

/** `answer` is the server's preview, or its refusal. The controls change `chosen`, and then call `onchanged`. */
export function choiceControls(answer, chosen, onchanged) {
  const faults = [answer, ...answer.file.bad_rows];
  const setting = ([name, [label, options]]) => {
    const select = dropdown(options, chosen[name], (value) => {
      chosen[name] = value;
      onchanged();
    });
    return (chosen[name] || faults.some(({ choice }) => choice === name)) && field(label, keyed(name, select));
  };
  const unknown = faults.filter(({ choice }) => choice === "roles").map(({ subject }) => subject);
  const names = [...new Set([...chosen.roles.keys(), ...unknown])].filter(
    (name) => name !== "*" && !name.includes("="),
  );
  const speaker = (name) => {
    const select = dropdown(ROLES, chosen.roles.get(name) ?? "", (role) => {
      chosen.roles.set(name, role);
      onchanged();
    });
    return field(name === "*" ? "Who is everyone else?" : `Who is ${quoted(name)}?`, keyed(`role ${name}`, select));
  };
  const speakers = (unknown.length || chosen.roles.size ? [...names.slice(0, MOST_SPEAKERS), "*"] : []).map(speaker);
  return [
    ...(Object.keys(answer.file.columns).length ? columnChoices(answer, chosen, onchanged) : []),
    element("div.fields", {}, Object.entries(SETTINGS).map(setting), speakers),
  ];
}
