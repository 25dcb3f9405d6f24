"""SQL for what a request's `where` lets through.

Each pair of a metadata key and a value is stored as a tag. A reply with metadata is filtered by its own tags. One
without is let through when a chat that used it matches. The table `tags` then holds the tags of all those chats
together, which is exact for a filter of one key; `use_counts` is exact for any.
"""

from collections.abc import Sequence

from ..entries import Tags
from .database import Condition, Transaction


def has_tags(tags: Tags, reply: str, excluded: Sequence[int] = ()) -> Condition:
    """Whether the reply in this column has a tag of each group, and is not excluded."""
    tagged = f"EXISTS (SELECT 1 FROM tags WHERE tags.reply = {reply} AND tag IN ?)"
    return " AND ".join([f"NOT ({reply} IN ?)", *[tagged] * len(tags)]), [tuple(excluded), *tags]


def is_visible(tags: Tags, chat: str, reply: str) -> Condition:
    """Whether a use or a document may be counted and shown. `chat` and `reply` name its columns.

    A chat without metadata belongs to no tenant, so it is visible only through a reply that has metadata of its own.
    """
    if not tags:
        return "1 = 1", []
    has_metadata = f"EXISTS (SELECT 1 FROM replies owner WHERE owner.key = {reply} AND owner.metadata <> '{{}}')"
    return f"({chat} IS NULL OR {_chat_matches(tags, chat)} OR {_is_untagged(chat)} AND {has_metadata})", [*tags]


def feedback_applies(tags: Tags, chat: str) -> Condition:
    """Whether a feedback's document bears on a request. Feedback without metadata bears on all."""
    return (f"({_chat_matches(tags, chat)} OR {_is_untagged(chat)})", [*tags]) if tags else ("1 = 1", [])


def use_counts(db: Transaction, tags: Tags, keys: Sequence[int] | None = None) -> dict[int, int]:
    """The replies that the tags let through, of `keys` or of all, each with its count in the visible chats."""
    chosen: Condition = ("1 = 1", [])
    if keys is not None:
        chosen = "replies.key IN ?", [keys]
    elif tags:  # start from the index of tags
        chosen = "replies.key IN (SELECT reply FROM tags WHERE tag IN ?)", [tags[0]]
    tagged, tagged_values = has_tags(tags, "replies.key")
    visible, visible_values = is_visible(tags, "uses.chat", "replies.key")
    rows = db.run(
        f"SELECT key, metadata <> '{{}}', (SELECT sum(times) FROM uses WHERE uses.id = replies.id AND {visible}) "
        f"FROM replies WHERE {chosen[0]} AND {tagged}",
        *(*visible_values, *chosen[1], *tagged_values),
    )
    return {key: int(count or 0) for key, has_metadata, count in rows if count is not None or has_metadata or not tags}


def _chat_matches(tags: Tags, chat: str) -> str:
    return " AND ".join([f"EXISTS (SELECT 1 FROM chat_tags WHERE chat_tags.chat = {chat} AND tag IN ?)"] * len(tags))


def _is_untagged(chat: str) -> str:
    return f"NOT EXISTS (SELECT 1 FROM chat_tags WHERE chat_tags.chat = {chat})"
