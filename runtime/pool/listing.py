"""Reading stored replies, a page at a time. None of it needs a model."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from matcher.runtime.pool.store import ANSWERED, QUESTION, Store, Transaction
from matcher.runtime.results import PoolEntry

_PAGE = 1000


def count(store: Store) -> int:
    with store.transaction() as db:
        return db.run("SELECT count(*) FROM replies")[0][0]


def entries(db: Transaction, condition: str, *values: Any) -> dict[int, PoolEntry]:
    rows = db.run(f"SELECT key, id, text, metadata, count FROM replies WHERE {condition}", *values)
    questions = defaultdict(list)
    sql = "SELECT reply, text FROM documents WHERE reply IN ? AND kind = ? ORDER BY key"
    for key, text in db.run(sql, [row[0] for row in rows], QUESTION):
        questions[key].append(text)
    return {key: PoolEntry(id, text, tuple(questions[key]), json.loads(meta), n) for key, id, text, meta, n in rows}


def page(db: Transaction, after: int, limit: int = _PAGE) -> dict[int, PoolEntry]:
    """Replies by key, in the order that they were first added."""
    return entries(db, "key > ? ORDER BY key LIMIT ?", after, limit)


def all_entries(store: Store) -> Iterator[PoolEntry]:
    after = 0
    while True:
        with store.transaction() as db:
            found = page(db, after)
        if not found:
            return
        yield from found.values()
        after = max(found)


def export_records(store: Store) -> Iterator[dict[str, Any]]:
    """All but the vectors, from one moment: replies, then the uses of unstored replies, then calibrations."""
    with store.transaction() as db:
        after = 0
        while found := page(db, after):
            after = max(found)
            histories = _histories(db, found)
            min_chats = dict(db.run("SELECT key, min_chats FROM replies WHERE key IN ?", list(found)))
            for key, entry in found.items():
                record = {"id": entry.id, "text": entry.text, "questions": entry.questions, "metadata": entry.metadata}
                yield record | {"count": entry.count, "min_chats": min_chats[key], "history": histories[entry.id]}
        waiting = defaultdict(list)
        sql = "SELECT id, chat, times FROM uses WHERE NOT EXISTS (SELECT 1 FROM replies WHERE replies.id = uses.id)"
        for digest, chat, times in sorted(db.run(sql)):
            waiting[digest].append({"chat": chat, "times": times})
        yield from ({"waiting": digest, "history": history} for digest, history in waiting.items())
        for model, weights in sorted(
            db.run("SELECT fingerprint, calibration FROM models WHERE calibration IS NOT NULL")
        ):
            yield {"model": model, "calibration": json.loads(weights)}


def last_model(store: Store) -> str | None:
    """The folder of the model that the pool was last indexed with; None for the starter."""
    with store.transaction() as db:
        rows = db.run("SELECT path FROM models ORDER BY indexed DESC LIMIT 1")
    return (rows[0][0] or None) if rows else None


def _histories(db: Transaction, found: dict[int, PoolEntry]) -> dict[str, list[dict[str, Any]]]:
    answered = defaultdict(list)
    sql = "SELECT reply, chat, text FROM documents WHERE reply IN ? AND kind = ? ORDER BY key"
    for key, chat, text in db.run(sql, list(found), ANSWERED):
        answered[found[key].id, chat].append(text)
    histories = defaultdict(list)
    for id, chat, times in sorted(db.run("SELECT * FROM uses WHERE id IN ?", [entry.id for entry in found.values()])):
        histories[id].append({"chat": chat, "times": times, "answered": answered[id, chat]})
    return histories
