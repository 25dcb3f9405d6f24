// Requests to the server. Addresses are relative, so that the app can be mounted under any path.
import { saved } from "./saved.js";

export const credentials = saved("credentials", { key: "" });

/** Gets a "gone" event when the server does not answer, and a "locked" event when it refuses the key. */
export const failures = new EventTarget();

/** `status` is HTTP's, or 0 if nothing answered. `body` is the whole answer. */
export class RequestError extends Error {
  constructor(status, message, body = {}) {
    super(message);
    Object.assign(this, { status, body });
  }
}

// A JavaScript number would round a long id in someone's metadata, so such a number keeps its digits.
export const parseJson = (text) =>
  JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && context && String(value) !== context.source ? JSON.rawJSON(context.source) : value,
  );

/** What `read` makes of a successful answer. A `body` is a file, or is sent as JSON. Throws a RequestError. */
async function send(method, path, body, signal, moreHeaders, read) {
  const headers = { "Content-Type": "application/json", ...moreHeaders };
  const key = credentials.key;
  // A header holds bytes, and the server compares them with the key's UTF-8.
  if (key) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
  let response, content;
  try {
    const sent = body instanceof Blob ? body : body && JSON.stringify(body);
    response = await fetch(path, { method, headers, signal, cache: "no-store", body: sent });
    if (response.ok) return await read(response);
    content = await response.blob();
  } catch (error) {
    throw error.name === "AbortError" ? error : gone();
  }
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

/** The body of a successful answer, as a Blob. */
export const request = (method, path, body, signal, headers) =>
  send(method, path, body, signal, headers, (response) => response.blob());

export const call = async (...options) => JSON.parse(await (await request(...options)).text());

/** Like `call`, for stored replies, whose metadata must go back as it came. */
export const callExactly = async (...options) => parseJson(await (await request(...options)).text());

/** Like `call`, for work that may take long. The server sends lines of progress, and then its answer. */
export async function callLong(method, path, body, onprogress, signal) {
  const answer = await send(method, path, body, signal, { Accept: "application/x-ndjson" }, async (response) => {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ;) {
      const { value, done } = await reader.read();
      if (done) throw new Error("The answer was cut off.");
      const lines = (rest + value).split("\n");
      rest = lines.pop();
      for (const line of lines.map((text) => JSON.parse(text))) {
        if (line.status) return line;
        onprogress?.(line);
      }
    }
  });
  if (answer.status !== 200) throw new RequestError(answer.status, answer.body.message, answer.body);
  return answer.body;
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
