"""A pool as JSON records that hold all but its history. `contents.py` reads them back."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...results import PoolEntry
from ..entries import Calibration
from ..scope import Scope
from ..store import Lookup, Store, reading
from ..store.lookup import all_entries
from ..store.schema import REJECTED

Record = dict[str, Any]


def export_records(store: Store, where: Mapping[str, Any] | None = None) -> Iterator[Record]:
    """From one moment, and tenant by tenant. Under a filter, nothing names another tenant."""
    with reading(store, where) as lookup:
        for part in lookup.parts():
            tenant = {"tenant": {part.scope.tenant_key: part.scope.tenant}} if part.scope.tenant else {}
            yield from (record | tenant for record in records_of(part))


def records_of(lookup: Lookup) -> Iterator[Record]:
    """One tenant's replies, uses of unstored replies, chats, feedback, calibrations, erasures and masking rules."""
    ids = set()
    for record in reply_records(lookup):
        ids.add(record["id"])
        yield record
    waiting = defaultdict(list)
    for digest, chat, times in lookup.uses_of_unstored():
        waiting[digest].append({"chat": chat, "times": times})
    for digest, history in waiting.items():
        yield {"waiting": digest, "history": history}
    for chat_record in lookup.chats():
        yield {"chat": chat_record.id, "digest": chat_record.digest, "metadata": chat_record.metadata}
    for judgement in lookup.judgements():
        if judgement.reply in ids:
            yield {
                "feedback": judgement.id,
                "chat": judgement.chat,
                "reply": judgement.reply,
                "verdict": judgement.verdict,
                "turns": [turn.as_dict() for turn in judgement.turns],
                "metadata": judgement.metadata,
            }
    for one in lookup.calibrations():
        if _bears_on(one, lookup.scope):
            yield {"model": one.model, "calibration": one.weights} | ({"where": one.where} if one.where else {})
    for mark in lookup.erased.marks():
        yield {"erased": mark}
    if rules := lookup.masking_rules():
        yield {"masking": rules.as_dict()}


def reply_records(lookup: Lookup) -> Iterator[Record]:
    for entry, stored, uses in lookup.entries_with_histories():
        entry = _as_seen(entry, lookup.scope)
        record: Record = {"id": entry.id, "text": entry.text, "questions": entry.questions, "metadata": entry.metadata}
        optional = {
            "counterexamples": entry.counterexamples,
            "blanks": entry.blanks,
            "for_review": stored.is_for_review,
        }
        record |= {name: values for name, values in optional.items() if values}
        record |= {"count": sum(use.times for use in uses), "min_chats": min(stored.min_chats, len(uses) or 1)}
        yield record | {"history": [use._asdict() for use in uses]}


def listed_entries(
    store: Store, where: Mapping[str, Any] | None = None, for_review: bool = False
) -> Iterator[PoolEntry]:
    """The replies, for people to read."""
    with reading(store, where) as lookup:
        scope = lookup.scope
    return (_as_seen(entry, scope) for entry in all_entries(store, where, for_review))


def training_records(store: Store, where: Mapping[str, Any] | None = None) -> Iterator[Record]:
    """Feedback as labelled candidates, which `train` reads: a group for each piece of it."""
    with reading(store, where) as lookup:
        for part in lookup.parts():
            pieces = defaultdict(list)
            for judgement in part.judgements():
                pieces[judgement.id].append(judgement)
            texts = part.texts(list({judgement.reply for piece in pieces.values() for judgement in piece}))
            for piece in pieces.values():
                yield {
                    "messages": [turn.as_dict() for turn in piece[0].turns],
                    "candidates": [texts[judgement.reply] for judgement in piece],
                    "labels": [int(judgement.verdict != REJECTED) for judgement in piece],
                }


def _as_seen(entry: PoolEntry, scope: Scope) -> PoolEntry:
    """Without the names of the others who share it."""
    return replace(entry, metadata=scope.placed(entry.metadata) or {}) if scope.matches(entry.metadata) else entry


def _bears_on(calibration: Calibration, scope: Scope) -> bool:
    """Whether it is for the scope, for more than that, or for a part of it."""
    return scope.is_within(calibration.where) or Scope(None, calibration.where).is_within(scope.filter)
