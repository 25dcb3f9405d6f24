const $ = (id) => document.getElementById(id);
const MEANINGS = { M1: "M₁ · words", M2: "M₂ · words in context", overlap: "Shared tokens, by weight" };
let latest = 0; // an answer to an older request is dropped

// Children are appended as nodes or as text, never parsed as HTML.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function say(text, failed = false) {
  Object.assign($("status"), { textContent: text, className: failed ? "error" : "quiet" });
}

async function call(route, body, show) {
  const mine = ++latest;
  try {
    const headers = { "Content-Type": "application/json" };
    if ($("key").value) headers.Authorization = `Bearer ${$("key").value}`;
    const response = await fetch(route, { method: "POST", headers, body: JSON.stringify(body) });
    const answer = await response.json();
    if (response.status === 401) $("key-field").hidden = false;
    if (!response.ok) throw new Error(answer.message);
    if (mine === latest) show(answer);
  } catch (error) {
    if (mine === latest) say(error.message, true);
  }
}

const lines = (id) => $(id).value.split("\n").map((line) => line.trim()).filter(Boolean);

function conversation() {
  const marked = lines("conversation").map((line) => line.match(/^(?:(user|assistant):)?\s*(.*)/i));
  if (!marked.some(([, role]) => role)) return lines("conversation");
  return marked.map(([, role, content]) => ({ role: role ?? "user", content }));
}

function heatMap(name, matrix, rows, columns, peak) {
  const cell = (value) => {
    const td = element("td", { title: value.toFixed(2) });
    td.style.background = `rgba(${value >= 0 ? "29,78,216" : "217,119,6"},${(Math.abs(value) / peak) ** 1.5})`;
    return td;
  };
  const head = columns.map((token) => element("th", { scope: "col" }, element("span", {}, token)));
  const body = matrix.map((row, at) => element("tr", {}, element("th", { scope: "row" }, rows[at]), ...row.map(cell)));
  const table = element("table", {}, element("tr", {}, element("th"), ...head), ...body);
  return element("figure", {}, element("figcaption", {}, MEANINGS[name]), table);
}

function showExplanation({ tokens, turns }) {
  const peak = (name) =>
    turns.flatMap((turn) => turn.matrices[name].flat()).reduce((most, value) => Math.max(most, Math.abs(value)), 1e-6);
  const sections = turns.flatMap((turn) => {
    const weight = turn.weight === null ? "" : ` turn weight ${turn.weight.toFixed(2)}`;
    const maps = Object.entries(turn.matrices).map(([name, m]) => heatMap(name, m, turn.tokens, tokens, peak(name)));
    return [
      element("h2", {}, `${turn.role}: ${turn.text}`, element("span", { className: "quiet" }, weight)),
      element("div", { className: "maps" }, ...maps),
    ];
  });
  $("explanation").replaceChildren(...sections);
  $("explanation").firstChild.scrollIntoView({ block: "nearest" });
}

function resultRow(messages, { text, probability }) {
  const share = element("strong", {}, `${(100 * probability).toFixed(1)}%`);
  const button = element("button", { type: "button" }, element("span", {}, text), share, element("progress", { value: probability }));
  button.onclick = () => {
    for (const other of $("results").querySelectorAll("button")) other.ariaPressed = other === button;
    call("v1/explain", { messages, candidate: text }, showExplanation);
  };
  return element("li", {}, button);
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  const messages = conversation();
  const [route, body] = $("use-pool").checked ? ["v1/reply", { top_k: 5 }] : ["v1/rank", { candidates: lines("candidates") }];
  $("results").replaceChildren();
  $("explanation").replaceChildren();
  call(route, { messages, ...body }, ({ results }) => {
    say(results.length ? "Choose a reply to see why it scored as it did." : "No reply fits.");
    $("results").replaceChildren(...results.map((result) => resultRow(messages, result)));
  });
};

$("use-pool").onchange = () => ($("candidate-field").hidden = $("use-pool").checked);

const health = await (await fetch("health")).json();
$("model").textContent = `${health.fingerprint} on ${health.device}`;
$("pool-choice").hidden = !health.pool;
$("use-pool").checked = $("candidate-field").hidden = health.pool;
