// Shows the screen that the address names, and the state of the server around it.
import { chatScreen } from "./chat.js";
import { element, fill, heading, withKey } from "./dom.js";
import { reopenEditor } from "./editor.js";
import { gapsScreen } from "./gaps.js";
import { historyScreen } from "./history.js";
import { importScreen } from "./import.js";
import { askForKey, clearPassedProblems, noPool, poolNeedsKey, serverNotice } from "./problems.js";
import { qualityScreen } from "./quality.js";
import { rankScreen } from "./rank.js";
import { repliesScreen } from "./replies.js";
import { canEdit, checkServer, server, tryKey } from "./server.js";
import { drawTenantSwitch, lacksTenant, noTenant, tenantSwitch } from "./tenant.js";
import { drawUndo, undoBar } from "./undo.js";
import { whyScreen } from "./why.js";

// A screen has a title, a node, and `refresh`, which asks the server for what it shows.
const EDITING = {
  "#replies": repliesScreen,
  "#import": importScreen,
  "#gaps": gapsScreen,
  "#quality": qualityScreen,
  "#history": historyScreen,
};
const SCREENS = { "#chat": chatScreen, ...EDITING, "#rank": rankScreen, "#why": whyScreen };
const byId = (id) => document.getElementById(id);
let wasLocked = false;
let beforeWhy = null; // the screen that was left for it, with its place

/** What keeps a screen from being shown, if anything. */
function obstacle(hash) {
  if (!EDITING[hash] && hash !== "#chat") return null;
  if (server.health?.pool === false) return noPool();
  if (EDITING[hash] && !canEdit()) return poolNeedsKey();
  return lacksTenant() ? noTenant() : null;
}

function showScreen() {
  if (!SCREENS[location.hash]) history.replaceState(null, "", server.health?.pool === false ? "#rank" : "#chat");
  const screen = SCREENS[location.hash];
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === location.hash ? "page" : null;
  document.title = `${screen.title} · matcher console`;
  drawTenantSwitch();
  drawUndo();
  const reason = obstacle(location.hash);
  if (reason)
    return fill(byId("screen"), element("div.stack", {}, heading(screen.title), element("div.card", {}, reason)));
  if (!screen.node.isConnected) byId("screen").replaceChildren(screen.node);
  screen.refresh();
}

function showStatus() {
  const { health, gone, locked } = server;
  fill(byId("banner"), serverNotice());
  clearPassedProblems();
  Object.assign(byId("connection"), {
    textContent: gone ? "No connection" : "Connected",
    className: gone ? "gone" : "",
  });
  byId("model").textContent = health ? `Model ${health.fingerprint.slice(0, 8)}` : "";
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

document.querySelector("nav").before(tenantSwitch);
byId("undo").replaceWith(undoBar);
byId("skip").onclick = (event) => {
  event.preventDefault();
  document.querySelector("h1").focus();
};
server.addEventListener("status", showStatus);
byId("change-key").onclick = askForKey;
if (!(await takeKeyFromLink())) await checkServer();
server.addEventListener("refresh", showScreen);
showScreen();
if (server.locked) server.addEventListener("refresh", reopenEditor, { once: true });
else reopenEditor();
addEventListener("hashchange", async ({ oldURL }) => {
  const place = beforeWhy?.hash === location.hash ? beforeWhy : { scrollY: 0 };
  const left = { hash: new URL(oldURL).hash, key: document.activeElement.dataset.key, scrollY };
  beforeWhy = location.hash === "#why" ? left : null;
  await takeKeyFromLink();
  showScreen();
  scrollTo(0, place.scrollY);
  (withKey(document, place.key) ?? document.querySelector("h1")).focus();
});
