"""The usual names of a table's columns."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

_CHATS = ("conversation", "conv", "chat", "dialogue", "dialog", "session", "thread", "ticket", "case")
_SPEAKERS = ("sender", "author", "speaker", "user", "participant", "actor", "from", "updater", "createdby")
_EVENTS = ("sent", "created", "message", "posted", "received")
_LINKS = ("inresponseto", "inreplyto", "replyto", "parent")
# Columns of true and false that say who wrote a message.
FROM_USER = ("inbound", "incoming", "isinbound", "isincoming", "iscustomer", "isuser", "fromcustomer", "fromuser")
FROM_ASSISTANT = ("outbound", "outgoing", "isoutbound", "isoutgoing", "isagent", "isstaff", "fromagent", "fromme")

# The earlier name wins where a table has several.
COLUMN_NAMES = {
    "conversation": (
        *(name + ending for ending in ("id", "number", "no", "") for name in _CHATS),
        *("roomid", "callid", "interactionid"),
    ),
    "speaker": (
        *("role", "speaker", "sendertype", "authortype", "authorrole", "sender", "author", "from", "direction"),
        *(name + ending for ending in ("role", "type") for name in _SPEAKERS),
        *FROM_USER,
        *FROM_ASSISTANT,
    ),
    "text": (
        *("text", "plainbody", "bodytext", "content", "messagetext", "messagebody", "body", "message"),
        *("utterance", "msg", "comment", "commentbody"),
    ),
    "time": (
        *("timestamp", "datetime", "createdat", "sentat", "time", "created", "sent", "date", "turn", "position"),
        *(name + ending for ending in ("timestamp", "datetime", "at", "time", "on", "date") for name in _EVENTS),
        *("ts", "timestampms", "timestamputc", "createdutc", "turnindex", "turnnumber"),
    ),
    "date": ("date", *(name + "date" for name in _EVENTS)),
    "parent": tuple(link + end for link in _LINKS for end in ("tweetid", "statusid", "messageid", "id", "")),
    "private": (),  # matcher.runtime.text.notes knows these
    "metadata": (),  # a chat's other columns may hold a customer's details, so only those that are named are kept
    "id": ("id", "replyid", "answerid"),
    "reply": (
        *("reply", "answer", "response", "cannedresponse", "replytext"),
        *("replies", "answers", "responses", "agentreply", "agentresponse"),
    ),
    "question": ("question", "questions", "q", "instruction", "prompt", "query", "input"),
    "counterexample": ("counterexample", "counterexamples"),
}


@lru_cache(maxsize=4096)
def column_name(title: str) -> str:
    """`Conversation ID`, `conversation_id` and `conversationId` are one name, and a (note) is no part of it."""
    return re.sub(r"\([^()]*\)|[\W_]", "", unicodedata.normalize("NFKC", title[:200])).lower() or title.strip()


def by_name(value: object) -> dict[str, Any]:
    """An object's values by the `column_name` of their keys. Anything else has none."""
    if not isinstance(value, Mapping):
        return {}
    return {column_name(str(key)): inner for key, inner in value.items()}
