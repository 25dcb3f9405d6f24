// A search for one stored reply, which starts with those that are nearest to a conversation.
import { call, Latest, TYPING_PAUSE_MS } from "./api.js";
import { bound, button, element, field, fill, idLabel, quiet } from "./dom.js";
import { problem } from "./problems.js";
import { searchReplies } from "./stored.js";

const OFFERED = 8;

/** It offers no reply with the id `except`. */
export function replyPicker({ messages, where, except, onpick }) {
  const query = { search: "", limit: OFFERED + 1 };
  const options = element("div", {}, quiet("Looking for replies…"));
  const latest = new Latest(options);

  function offer(replies) {
    const distinct = new Map(replies.map((reply) => [reply.id, reply]));
    distinct.delete(except);
    const option = (reply) => {
      const label = [element("span.text.clamped", {}, reply.text), idLabel(reply)];
      return element(
        "li",
        {},
        button(label, () => onpick(reply), "option"),
      );
    };
    const offered = [...distinct.values()].slice(0, OFFERED).map(option);
    const nothing = quiet("No other reply matches. Try other words, or write a new one.");
    fill(options, offered.length ? element("ul.stack.tight", {}, offered) : nothing);
  }

  async function find(signal) {
    const body = { messages, where, top_k: query.limit, min_probability: 0, allow_blanks: true };
    const nearest = query.search.trim() ? [] : [call("POST", "v1/reply", body, signal)];
    const answers = await Promise.all([...nearest, searchReplies(query, signal)]);
    return answers.flatMap(({ results }) => results);
  }

  const fail = (error) =>
    fill(
      options,
      problem(error, () => search()),
    );
  const search = (delay) => latest.run({ delay, ask: find, show: offer, fail });
  const input = bound("input", query, "search", {
    type: "search",
    autofocus: true,
    placeholder: "Search all replies",
    onchanged: () => search(TYPING_PAUSE_MS),
  });
  search();
  return element("div.stack", {}, field("Pick the right reply", input), options);
}
