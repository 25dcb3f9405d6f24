// What the console knows of the server: whether it answers, whether it takes the key, and whether it has a pool.
import { call, credentials, failures } from "./api.js";

const POLL_MS = { up: 10_000, gone: 1000 };
const TIMEOUT_MS = 8000;

/** Gets a "status" event when what is known changes, and a "refresh" event when screens should ask again. */
export const server = Object.assign(new EventTarget(), { health: null, session: null, gone: false, locked: false });

export const refreshScreens = () => server.dispatchEvent(new Event("refresh"));

export const canEdit = () => Boolean(server.health?.pool && server.session?.can_edit);

let timer;

function update(facts) {
  const changed = Object.keys(facts).some((name) => JSON.stringify(facts[name]) !== JSON.stringify(server[name]));
  Object.assign(server, facts);
  clearTimeout(timer);
  timer = setTimeout(checkServer, server.gone ? POLL_MS.gone : POLL_MS.up);
  if (changed) server.dispatchEvent(new Event("status"));
  return changed;
}

const ask = (path) => call("GET", path, undefined, AbortSignal.timeout(TIMEOUT_MS));

/** What the key allows, and the pool's tenants. While the server is too busy to say, what was known stays. */
async function readSession(health) {
  if (health.needs_key && !credentials.key) return { locked: true };
  try {
    return { session: await ask("session"), locked: false };
  } catch (error) {
    if (error.status === 0) throw error;
    return { locked: error.status === 401 };
  }
}

export async function checkServer() {
  try {
    const health = await ask("health");
    if (update({ health, ...(await readSession(health)), gone: false })) refreshScreens();
  } catch {
    update({ gone: true });
  }
}

/** Use `key` from now on. `server.locked` then says whether it was refused. */
export async function tryKey(key) {
  credentials.key = key.trim();
  server.locked = true;
  await checkServer();
  server.dispatchEvent(new Event("status"));
}

failures.addEventListener("gone", () => update({ gone: true }));
failures.addEventListener("locked", () => update({ locked: true }));
