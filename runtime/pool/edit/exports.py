"""A pool as JSON records that lose nothing. `imports.py` reads them back."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..store import Lookup, Store, reading
from ..store.schema import REJECTED

Record = dict[str, Any]


def export_records(store: Store) -> Iterator[Record]:
    """All but the vectors, from one moment: replies, uses of unstored replies, chats, feedback and calibrations."""
    with reading(store) as lookup:
        yield from reply_records(lookup)
        waiting = defaultdict(list)
        for digest, chat, times in lookup.uses_of_unstored():
            waiting[digest].append({"chat": chat, "times": times})
        for digest, history in waiting.items():
            yield {"waiting": digest, "history": history}
        for record in lookup.chats():
            yield {"chat": record.id, "digest": record.digest, "metadata": record.metadata}
        for judgement in lookup.judgements():
            yield {
                "feedback": judgement.id,
                "chat": judgement.chat,
                "reply": judgement.reply,
                "verdict": judgement.verdict,
                "turns": [turn.as_dict() for turn in judgement.turns],
                "metadata": judgement.metadata,
            }
        for model, calibration in sorted(lookup.calibrations().items()):
            yield {"model": model, "calibration": calibration}


def training_records(store: Store) -> Iterator[Record]:
    """Feedback as labelled candidates, which `train` reads: a group for each piece of it."""
    with reading(store) as lookup:
        pieces = defaultdict(list)
        for judgement in lookup.judgements():
            pieces[judgement.id].append(judgement)
        texts = lookup.texts(list({judgement.reply for piece in pieces.values() for judgement in piece}))
    for piece in pieces.values():
        yield {
            "messages": [turn.as_dict() for turn in piece[0].turns],
            "candidates": [texts[judgement.reply] for judgement in piece],
            "labels": [int(judgement.verdict != REJECTED) for judgement in piece],
        }


def reply_records(lookup: Lookup) -> Iterator[Record]:
    for entry, min_chats, uses in lookup.entries_with_histories():
        record = {"id": entry.id, "text": entry.text, "questions": entry.questions, "metadata": entry.metadata}
        optional = {"counterexamples": entry.counterexamples, "blanks": entry.blanks}
        record |= {name: values for name, values in optional.items() if values}
        yield record | {"count": entry.count, "min_chats": min_chats, "history": [use._asdict() for use in uses]}
