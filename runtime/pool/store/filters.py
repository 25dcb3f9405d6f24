"""SQL for what a request's `where` lets through.

Each pair of a metadata key and a value is stored as a tag. A reply with metadata is filtered by its own tags. One
without is let through when a chat that used it matches. The table `tags` then holds the tags of all those chats
together, which is exact for a filter of one key; `use_counts` is exact for any. A chat or feedback without metadata
matches no filter.
"""

import json
from collections.abc import Sequence

from ...errors import InputError
from ..entries import Tags
from ..scope import Scope
from .database import Condition, Transaction

_WITH_METADATA = ("replies", "chats", "feedback")
_SAMPLE = 100  # rows whose keys an error names


class UnknownKeyError(InputError):
    """A filter has a key that nothing in the pool holds."""


def has_tags(tags: Tags, reply: str, excluded: Sequence[int] = ()) -> Condition:
    """Whether the reply in this column has a tag of each group, and is not excluded."""
    tagged = f"EXISTS (SELECT 1 FROM tags WHERE tags.reply = {reply} AND tag IN ?)"
    return " AND ".join([f"NOT ({reply} IN ?)", *[tagged] * len(tags)]), [tuple(excluded), *tags]


def chat_matches(tags: Tags, chat: str) -> Condition:
    """Whether the chat or the feedback in this column has a tag of each group."""
    tagged = f"EXISTS (SELECT 1 FROM chat_tags WHERE chat_tags.chat = {chat} AND tag IN ?)"
    return " AND ".join([tagged] * len(tags)) or "1 = 1", [*tags]


def is_tenants(scope: Scope, column: str) -> Condition:
    """Whether the stored name in this column is one of the scope's tenant."""
    prefix = scope.name("")
    return (f"substr({column}, 1, ?) = ?", [len(prefix), prefix]) if prefix else ("1 = 1", [])


def found_by_tags(tags: Tags, column: str, table: str) -> Condition:
    """A wider condition than the tags', by which a search starts from the index of `tags` or `chat_tags`."""
    owner = "reply" if table == "tags" else "chat"
    return (f"{column} IN (SELECT {owner} FROM {table} WHERE tag IN ?)", [tags[0]]) if tags else ("1 = 1", [])


def both(one: Condition, other: Condition) -> Condition:
    return f"{one[0]} AND {other[0]}", [*one[1], *other[1]]


def is_visible(tags: Tags) -> Condition:
    """Whether a row of `documents` is the team's own text, or came with a chat or feedback that matches."""
    matches, values = chat_matches(tags, "documents.chat")
    return f"(documents.chat IS NULL OR {matches})", values


def use_counts(db: Transaction, tags: Tags, keys: Sequence[int] | None = None) -> dict[int, int]:
    """The replies that the tags let through, of `keys` or of all, each with its count in the chats that match."""
    chosen = found_by_tags(tags, "replies.key", "tags") if keys is None else ("replies.key IN ?", [keys])
    tagged, tagged_values = has_tags(tags, "replies.key")
    visible, visible_values = chat_matches(tags, "uses.chat")
    rows = db.run(
        f"SELECT key, metadata <> '{{}}', (SELECT sum(times) FROM uses WHERE uses.id = replies.id AND {visible}) "
        f"FROM replies WHERE {chosen[0]} AND {tagged}",
        *(*visible_values, *chosen[1], *tagged_values),
    )
    return {key: int(count or 0) for key, has_metadata, count in rows if count is not None or has_metadata or not tags}


def check_keys(db: Transaction, scope: Scope) -> None:
    """Raises `InputError` for a key that nothing holds, though others are held. It would pass for silence."""
    for key, tags in zip(scope.where, scope.tags, strict=True):
        if key == scope.tenant_key:
            continue
        if db.run("SELECT 1 FROM tags WHERE tag IN ? LIMIT 1", tags) or is_held(db, scope, key, _WITH_METADATA):
            continue
        rows = [
            row for table in _WITH_METADATA for row in _metadata(db, scope, table, ("metadata <> '{}'", []), _SAMPLE)
        ]
        if rows:
            others = sorted({other for (metadata,) in rows for other in json.loads(metadata)})
            raise UnknownKeyError(
                f"where has the key {key[:100]!r}, which nothing in this pool holds; "
                f"it has {', '.join(map(repr, others[:10]))}"
            )


def is_held(db: Transaction, scope: Scope, key: str, tables: Sequence[str]) -> bool:
    """Whether any of the tenant's metadata in these tables has the key."""
    has_key = "replace(metadata, ?, '') <> metadata", [f"{json.dumps(key)}: "]  # LIKE would ignore letter case
    return any(_metadata(db, scope, table, has_key, 1) for table in tables)


def _metadata(db: Transaction, scope: Scope, table: str, condition: Condition, limit: int) -> list[tuple[str]]:
    chosen, values = both(is_tenants(scope, "id"), condition)
    return db.run(f"SELECT metadata FROM {table} WHERE {chosen} LIMIT ?", *values, limit)
