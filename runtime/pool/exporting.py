"""A pool as JSON records that lose nothing. `importing` reads them back."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from matcher.runtime.pool import listing
from matcher.runtime.pool.feedback import Judgement
from matcher.runtime.pool.store import ANSWERED, REJECTED, Store, Transaction, settings
from matcher.runtime.text.messages import Turn

Record = dict[str, Any]
_PAGE = 1000


def export_records(store: Store) -> Iterator[Record]:
    """All but the vectors, from one moment: replies, uses of unstored replies, chats, feedback and calibrations."""
    with store.transaction() as db:
        yield from reply_records(db)
        waiting = defaultdict(list)
        sql = "SELECT id, chat, times FROM uses WHERE NOT EXISTS (SELECT 1 FROM replies WHERE replies.id = uses.id)"
        for digest, chat, times in sorted(db.run(sql)):
            waiting[digest].append({"chat": chat, "times": times})
        yield from ({"waiting": digest, "history": history} for digest, history in waiting.items())
        yield from chat_records(db)
        yield from map(judgement_record, judgements(db))
        yield from calibration_records(db)


def training_records(store: Store) -> Iterator[Record]:
    """Feedback as labelled candidates, which `train` reads: a group for each piece of it."""
    with store.transaction() as db:
        pieces = defaultdict(list)
        for judgement in judgements(db):
            pieces[judgement.id].append(judgement)
        ids = list({judgement.reply for piece in pieces.values() for judgement in piece})
        texts = dict(db.run("SELECT id, text FROM replies WHERE id IN ?", ids))
    for piece in pieces.values():
        yield {
            "messages": [turn.as_dict() for turn in piece[0].turns],
            "candidates": [texts[judgement.reply] for judgement in piece],
            "labels": [int(judgement.verdict != REJECTED) for judgement in piece],
        }


def reply_records(db: Transaction, since: int = 0) -> Iterator[Record]:
    """The replies that have changed after a revision, with their histories."""
    sql = "SELECT key, min_chats FROM replies WHERE revision > ? ORDER BY key"
    min_chats = dict(db.run(sql, since))
    keys = list(min_chats)
    for start in range(0, len(keys), _PAGE):
        found = listing.entries(db, "key IN ? ORDER BY key", keys[start : start + _PAGE])
        histories = _histories(db, {key: entry.id for key, entry in found.items()})
        for key, entry in found.items():
            record = {"id": entry.id, "text": entry.text, "questions": entry.questions, "metadata": entry.metadata}
            newer = {"counterexamples": entry.counterexamples, "blanks": entry.blanks}
            record |= {name: values for name, values in newer.items() if values}
            yield record | {"count": entry.count, "min_chats": min_chats[key], "history": histories[entry.id]}


def chat_records(db: Transaction) -> Iterator[Record]:
    if settings(db)["format_version"] > 1:
        for id, digest, metadata in sorted(db.run("SELECT id, digest, metadata FROM chats")):
            yield {"chat": id, "digest": digest, "metadata": json.loads(metadata)}


def judgements(db: Transaction) -> Iterator[Judgement]:
    """All feedback, oldest first."""
    if settings(db)["format_version"] > 1:
        for id, chat, reply, verdict, turns, metadata in db.run(
            "SELECT feedback.id, chat, replies.id, verdict, messages, feedback.metadata "
            "FROM feedback JOIN replies ON replies.key = reply ORDER BY feedback.key"
        ):
            kept = tuple(Turn(*turn) for turn in json.loads(turns))
            yield Judgement(id, chat, reply, verdict, kept, json.loads(metadata))


def judgement_record(judgement: Judgement) -> Record:
    return {
        "feedback": judgement.id,
        "chat": judgement.chat,
        "reply": judgement.reply,
        "verdict": judgement.verdict,
        "turns": [turn.as_dict() for turn in judgement.turns],
        "metadata": judgement.metadata,
    }


def calibration_records(db: Transaction) -> Iterator[Record]:
    rows = db.run("SELECT fingerprint, calibration FROM models WHERE calibration IS NOT NULL")
    for model, calibration in sorted((name.split()[-1], calibration) for name, calibration in rows):
        yield {"model": model, "calibration": json.loads(calibration)}


def _histories(db: Transaction, ids: Mapping[int, str]) -> dict[str, list[Record]]:
    answered = defaultdict(list)
    sql = "SELECT reply, chat, text FROM documents WHERE reply IN ? AND kind = ? ORDER BY key"
    for key, chat, text in db.run(sql, list(ids), ANSWERED):
        answered[ids[key], chat].append(text)
    histories = defaultdict(list)
    for id, chat, times in sorted(db.run("SELECT id, chat, times FROM uses WHERE id IN ?", list(ids.values()))):
        histories[id].append({"chat": chat, "times": times, "answered": answered[id, chat]})
    return histories
