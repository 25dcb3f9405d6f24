// Reading and changing the chosen tenant's stored replies.
import { call, callExactly } from "./api.js";
import { tenantPath } from "./tenant.js";

// The id is in the query, since a browser would resolve ".." in a path.
const replyPath = (id) => tenantPath("v1/replies/", { id });

/** The reply with this id, or null. */
export const findReply = (id) =>
  callExactly("GET", replyPath(id)).catch((error) => {
    if (error.status !== 404) throw error;
    return null;
  });

const ifUnchanged = ({ revision }) => ({ "If-Match": `"${revision}"` });

/** Change some fields of a reply that was just read. It fails if someone else has changed the reply since. */
export const patchReply = (reply, changes) =>
  call("PATCH", replyPath(reply.id), changes, undefined, ifUnchanged(reply));

export const deleteReply = (reply) => call("DELETE", replyPath(reply.id), undefined, undefined, ifUnchanged(reply));

/** A page of replies. `query` may have `search`, `after`, `limit`, `review`, and a `where` such as "team=billing". */
export const searchReplies = (query, signal) => callExactly("GET", tenantPath("v1/replies", query), undefined, signal);

/** The feedback on a reply, newest first. */
export const verdictsOn = async (reply) => (await call("GET", tenantPath("verdicts", { reply }))).results;
