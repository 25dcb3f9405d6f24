"""Reading stored replies, a page at a time. None of it needs a model, or changes a pool of an older format."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from matcher.runtime.pool.entries import storable
from matcher.runtime.pool.keywords import terms
from matcher.runtime.pool.store import COUNTEREXAMPLE, OWN, QUESTION, Store, Transaction, settings
from matcher.runtime.results import PoolEntry
from matcher.runtime.text.chats import Chat

_PAGE = 1000
_MOST_SEARCH_TERMS = 16


def count(store: Store) -> int:
    with store.transaction() as db:
        return db.run("SELECT count(*) FROM replies")[0][0]


def entries(db: Transaction, condition: str, *values: Any) -> dict[int, PoolEntry]:
    """The replies that meet an SQL condition, by key."""
    blanks_column = "blanks" if settings(db)["format_version"] > 1 else "''"
    rows = db.run(f"SELECT key, id, text, metadata, count, {blanks_column} FROM replies WHERE {condition}", *values)
    examples = defaultdict(list)
    sql = "SELECT reply, kind, text FROM documents WHERE reply IN ? AND kind IN ? ORDER BY key"
    for key, kind, text in db.run(sql, [key for key, *_ in rows], [QUESTION, COUNTEREXAMPLE]):
        examples[key, kind].append(text)
    return {
        key: PoolEntry(
            id=id,
            text=text,
            questions=tuple(examples[key, QUESTION]),
            metadata=json.loads(metadata),
            count=uses,
            counterexamples=tuple(examples[key, COUNTEREXAMPLE]),
            blanks=tuple(blanks.split()),
        )
        for key, id, text, metadata, uses, blanks in rows
    }


def entry(db: Transaction, id: str) -> PoolEntry | None:
    return next(iter(entries(db, "id = ?", id).values()), None)


def page(db: Transaction, after: int, limit: int = _PAGE, search: str = "") -> dict[int, PoolEntry]:
    """Replies by key, in the order that they were first added, starting after the key `after`.

    With `search`, only those whose id starts with it, or whose text or one question has a word that starts with each
    of its words.
    """
    if not (search := storable(search).strip()):
        return entries(db, "key > ? ORDER BY key LIMIT ?", after, limit)
    sql = "SELECT key FROM replies WHERE id >= ? AND id < ? AND substr(id, 1, ?) = ? AND key > ? ORDER BY key LIMIT ?"
    rows = db.run(sql, search, search + "\U0010ffff", len(search), search, after, limit)
    if wanted := terms(search)[:_MOST_SEARCH_TERMS]:
        holding, values = db.holding(wanted)
        sql = f"SELECT DISTINCT reply FROM documents WHERE {holding} AND kind IN ? AND reply > ? ORDER BY reply LIMIT ?"
        rows += db.run(sql, *values, [OWN, QUESTION], after, limit)
    return entries(db, "key IN ? ORDER BY key LIMIT ?", [key for (key,) in rows], limit)


def all_entries(store: Store) -> Iterator[PoolEntry]:
    after = 0
    while True:
        with store.transaction() as db:
            found = page(db, after)
        if not found:
            return
        yield from found.values()
        after = max(found)


def last_model(store: Store) -> str | None:
    """The folder of the model that the pool was last indexed with; None for the starter."""
    with store.transaction() as db:
        rows = db.run("SELECT path FROM models ORDER BY indexed DESC LIMIT 1")
    return (rows[0][0] or None) if rows else None


def seen_chats(store: Store, chats: Sequence[Chat]) -> list[bool]:
    """For each chat, whether the pool was built from it, under any id. Of chats from format 1, only ids are known."""
    digests = [f"{chat.digest():016x}" for chat in chats]
    names = [storable(chat.id or digest) for chat, digest in zip(chats, digests, strict=True)]
    with store.transaction() as db:
        by_content = {digest for (digest,) in db.run("SELECT digest FROM chats WHERE digest IN ?", digests)}
        by_id = {id for (id,) in db.run("SELECT id FROM chats WHERE id IN ?", names + digests)}
    return [
        digest in by_content or digest in by_id or name in by_id for digest, name in zip(digests, names, strict=True)
    ]
