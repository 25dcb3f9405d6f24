// A request as code to copy. The key is read from the environment, so that the code can be shared.
import { credentials } from "./api.js";
import { button, choice, element, quiet, toast } from "./dom.js";
import { server } from "./server.js";

const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

// A body holds only strings, lists and objects, whose JSON is also Python.
function bodyText(body) {
  const list = (items) => `[\n${items.map((item) => `    ${JSON.stringify(item)}`).join(",\n")}\n  ]`;
  return `{\n${Object.entries(body)
    .map(([name, items]) => `  "${name}": ${list(items)}`)
    .join(",\n")}\n}`;
}

const WRITERS = {
  curl: (url, body, keyed) =>
    [
      `curl ${shellQuoted(url)}`,
      "-H 'Content-Type: application/json'",
      ...(keyed ? ['-H "Authorization: Bearer $MATCHER_API_KEY"'] : []),
      `-d ${shellQuoted(body)}`,
    ].join(" \\\n  "),
  python: (url, body, keyed) =>
    [
      "import json",
      ...(keyed ? ["import os"] : []),
      "from urllib.request import Request, urlopen",
      "",
      `body = ${body}`,
      'headers = {"Content-Type": "application/json"}',
      ...(keyed ? ['headers["Authorization"] = "Bearer " + os.environ["MATCHER_API_KEY"]'] : []),
      `with urlopen(Request(${JSON.stringify(url)}, json.dumps(body).encode(), headers)) as response:`,
      "    print(json.dumps(json.load(response), indent=2))",
    ].join("\n"),
};

async function copyKey() {
  try {
    await navigator.clipboard.writeText(`export MATCHER_API_KEY=${shellQuoted(credentials.key)}`);
    toast("Copied. It holds the key, so paste it only into your own shell.");
  } catch {
    toast("This page cannot use the clipboard. Set the variable to the key that you entered here.");
  }
}

/** A card for POST requests to `path`. Its `show` takes the body. */
export function requestCard(path) {
  const code = element("pre", { tabIndex: 0, role: "group", ariaLabel: "Code" });
  const keyNote = element(
    "div.row",
    {},
    quiet("The code reads the key from ", element("code", {}, "MATCHER_API_KEY"), "."),
    button("Copy the command that sets it", copyKey, "plain"),
  );
  let language = "curl";
  let body = {};
  const draw = () => {
    keyNote.hidden = !server.health?.needs_key;
    code.textContent = WRITERS[language](new URL(path, location.href).href, bodyText(body), server.health?.needs_key);
  };
  const choose = (chosen) => {
    language = chosen;
    draw();
  };
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      toast("Copied.");
    } catch {
      getSelection().selectAllChildren(code); // a page that is served over plain HTTP has no clipboard
      toast("The code is selected. Press Ctrl+C or ⌘C to copy it.");
    }
  };
  const tools = element(
    "div.row",
    {},
    choice("Language", { curl: "curl", python: "Python" }, language, choose),
    button("Copy", copy),
  );
  return {
    node: element(
      "section.card.stack",
      {},
      element("div.row.spread", {}, element("h2", {}, "This request in code"), tools),
      code,
      keyNote,
    ),
    show(next) {
      body = next;
      draw();
    },
  };
}
