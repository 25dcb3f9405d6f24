// Requests to the server. Addresses are relative, so that the app can be mounted under any path.
import { saved } from "./saved.js";

export const credentials = saved("credentials", { key: "" });

/** Gets a "gone" event when the server does not answer, and a "locked" event when it refuses the key. */
export const failures = new EventTarget();

/** `status` is HTTP's, or 0 if nothing answered. */
export class RequestError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// A JavaScript number would round a long id in someone's metadata, so such a number keeps its digits.
export const parseJson = (text) =>
  JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && context && String(value) !== context.source ? JSON.rawJSON(context.source) : value,
  );

/** The body of a successful answer, as a Blob. Throws a RequestError. */
export async function request(method, path, body, signal, moreHeaders) {
  const headers = { "Content-Type": "application/json", ...moreHeaders };
  const key = credentials.key;
  // A header holds bytes, and the server compares them with the key's UTF-8.
  if (key) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  let response, content;
  try {
    response = await fetch(path, { method, headers, signal, cache: "no-store", body: body && JSON.stringify(body) });
    content = await response.blob();
  } catch (error) {
    throw error.name === "AbortError" ? error : gone();
  }
  if (response.ok) return content;
  if (response.status === 401 && key === credentials.key) failures.dispatchEvent(new Event("locked"));
  if (content.type === "application/json")
    throw new RequestError(response.status, JSON.parse(await content.text()).message);
  // Not this server's own error, so it comes from a proxy in front of it.
  throw response.status > 500
    ? gone()
    : new RequestError(response.status, `it answered with status ${response.status}`);
}

function gone() {
  failures.dispatchEvent(new Event("gone"));
  return new RequestError(0, "The server does not answer.");
}

export const call = async (...options) => JSON.parse(await (await request(...options)).text());

/** Like `call`, for stored replies, whose metadata must go back as it came. */
export const callExactly = async (...options) => parseJson(await (await request(...options)).text());

let tenantKey; // null in a pool without one

/** The query that names the tenant of some metadata or filters, in a pool that keeps tenants apart. */
export async function tenantQuery(metadata) {
  if (tenantKey === undefined) await searchReplies({ search: "", limit: 1 });
  const tenants = [tenantKey ? (metadata?.[tenantKey] ?? []) : []].flat();
  return tenants.length ? `?${new URLSearchParams(tenants.map((name) => ["where", `${tenantKey}=${name}`]))}` : "";
}

export const replyPath = async (id, metadata) => `v1/replies/${encodeURIComponent(id)}${await tenantQuery(metadata)}`;

/** Change some fields of a reply that was just read. It fails if someone else has changed the reply since. */
export const patchReply = (path, { revision }, changes) =>
  call("PATCH", path, changes, undefined, { "If-Match": `"${revision}"` });

/** A page of the stored replies that hold `search`; with `filters`, of their tenant's. */
export async function searchReplies({ search, after = 0, limit, filters }, signal) {
  const query = new URLSearchParams(filters ? await tenantQuery(filters) : "");
  Object.entries({ after, limit, ...(search.trim() && { search: search.trim() }) }).forEach((pair) =>
    query.set(...pair),
  );
  const page = await call("GET", `v1/replies?${query}`, undefined, signal);
  tenantKey = page.tenant_key;
  return page;
}

export const TYPING_PAUSE_MS = 150;

/** Runs one request at a time for `region`. A newer one cancels the older, whose answer is then never shown. */
export class Latest {
  #current = new AbortController();

  constructor(region) {
    this.region = region;
  }

  cancel() {
    this.#current.abort();
    this.region.ariaBusy = false;
  }

  async run({ ask, show, fail, delay = 0 }) {
    this.cancel();
    const { signal } = (this.#current = new AbortController());
    this.region.ariaBusy = true;
    await new Promise((resolve) => setTimeout(resolve, delay));
    if (signal.aborted) return;
    const [outcome] = await Promise.allSettled([ask(signal)]);
    if (signal.aborted) return;
    this.region.ariaBusy = false;
    if (outcome.status === "fulfilled") show(outcome.value);
    else fail(outcome.reason);
  }
}
