// Shows the screen that the address names, and the state of the server around it.
import { chatScreen } from "./chat.js";
import { fill } from "./dom.js";
import { reopenEditor } from "./editor.js";
import { askForKey, serverNotice } from "./problems.js";
import { rankScreen } from "./rank.js";
import { repliesScreen } from "./replies.js";
import { checkServer, server, tryKey } from "./server.js";
import { whyScreen } from "./why.js";

// A screen has a title, a node, and `refresh`, which asks the server for what it shows.
const SCREENS = { "#chat": chatScreen, "#replies": repliesScreen, "#rank": rankScreen, "#why": whyScreen };
const byId = (id) => document.getElementById(id);
let wasLocked = false;

function showScreen() {
  if (!SCREENS[location.hash]) history.replaceState(null, "", server.health?.pool === false ? "#rank" : "#chat");
  const screen = SCREENS[location.hash];
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === location.hash ? "page" : null;
  document.title = `${screen.title} · matcher console`;
  if (!screen.node.isConnected) byId("screen").replaceChildren(screen.node);
  screen.refresh();
}

function showStatus() {
  const { health, gone, locked } = server;
  fill(byId("banner"), serverNotice());
  Object.assign(byId("connection"), {
    textContent: gone ? "No connection" : "Connected",
    className: gone ? "gone" : "",
  });
  byId("model").textContent = health ? `Model ${health.fingerprint.slice(0, 8)} on ${health.device}` : "";
  byId("change-key").hidden = !health?.needs_key;
  if (locked && !wasLocked) askForKey();
  wasLocked = locked;
}

/** `matcher console` hands over its key after the #, which a browser does not send, and it leaves the address at once. */
async function takeKeyFromLink() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return false;
  history.replaceState(null, "", location.pathname);
  await tryKey(key);
  return true;
}

server.addEventListener("status", showStatus);
byId("change-key").onclick = askForKey;
if (!(await takeKeyFromLink())) await checkServer();
server.addEventListener("refresh", showScreen);
showScreen();
if (server.locked) server.addEventListener("refresh", reopenEditor, { once: true });
else reopenEditor();
addEventListener("hashchange", async () => {
  await takeKeyFromLink();
  showScreen();
  document.querySelector("h1").focus();
  scrollTo(0, 0);
});
