"""What a filter lets through of the chats behind a reply.

A reply with metadata is filtered by that alone. One without is let through when a chat that used it matches. `tags`
holds the tags of all those chats together, which is exact for a filter of one key; `counts` is exact for any.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from matcher.runtime.pool.entries import tags_of
from matcher.runtime.pool.store import Filter, Transaction

Tags = tuple[tuple[str, ...], ...]
Condition = tuple[str, list[Any]]


def visible(tags: Tags, chat: str, reply: str) -> Condition:
    """SQL for whether a use or a document may be counted and shown. `chat` and `reply` name its columns.

    A chat without metadata belongs to no tenant, so it is visible only through a reply that has metadata of its own.
    """
    if not tags:
        return "1 = 1", []
    has_metadata = f"EXISTS (SELECT 1 FROM replies owner WHERE owner.key = {reply} AND owner.metadata <> '{{}}')"
    return f"({chat} IS NULL OR {_matches(tags, chat)} OR {_untagged(chat)} AND {has_metadata})", [*tags]


def applies(tags: Tags, chat: str) -> Condition:
    """SQL for whether a feedback's document bears on a request. Feedback without metadata bears on all."""
    return (f"({_matches(tags, chat)} OR {_untagged(chat)})", [*tags]) if tags else ("1 = 1", [])


def counts(db: Transaction, tags: Tags, keys: Sequence[int] | None = None) -> dict[int, int]:
    """The replies that the tags let through, of `keys` or of all, each with its count in the visible chats."""
    chosen, chosen_values = ("replies.key IN ?", [keys]) if keys is not None else ("1 = 1", [])
    if keys is None and tags:  # start from the index of tags
        chosen, chosen_values = "replies.key IN (SELECT reply FROM tags WHERE tag IN ?)", [tags[0]]  # type: ignore[list-item]
    tagged, tagged_values = Filter(tags).sql("replies.key")
    shown, shown_values = visible(tags, "uses.chat", "replies.key")
    rows = db.run(
        f"SELECT key, metadata <> '{{}}', (SELECT sum(times) FROM uses WHERE uses.id = replies.id AND {shown}) "
        f"FROM replies WHERE {chosen} AND {tagged}",
        *(*shown_values, *chosen_values, *tagged_values),
    )
    return {key: int(count or 0) for key, has_metadata, count in rows if count is not None or has_metadata or not tags}


def may_merge(reply: Mapping[str, Any], chat: Mapping[str, Any]) -> bool:
    """Whether a chat's use may go to a stored reply with the same text, given the metadata of both."""
    if not reply or not chat:
        return True
    reply_tags, chat_tags = (dict(zip(metadata, tags_of(metadata), strict=True)) for metadata in (reply, chat))
    shared = reply.keys() & chat.keys()
    return bool(shared) and all(set(chat_tags[name]) <= set(reply_tags[name]) for name in shared)


def _matches(tags: Tags, chat: str) -> str:
    return " AND ".join([f"EXISTS (SELECT 1 FROM chat_tags WHERE chat_tags.chat = {chat} AND tag IN ?)"] * len(tags))


def _untagged(chat: str) -> str:
    return f"NOT EXISTS (SELECT 1 FROM chat_tags WHERE chat_tags.chat = {chat})"
