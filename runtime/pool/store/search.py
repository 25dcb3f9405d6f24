"""Finding stored replies by what a person types: starts of words, an id, or a value of the metadata."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from typing import Any

from ...text.terms import terms
from ..entries import folded, storable
from . import filters
from .database import Condition, Transaction
from .schema import OWN, QUESTION

_MOST_WORDS = 16
_MOST_KEYS, _MOST_VALUES = 20, 100  # that are offered to filter by
_STARTS_A_WORD = "' ' || lower({}) LIKE ? ESCAPE '!'"


def found_by(db: Transaction, among: Condition, search: str) -> Condition:
    """A condition on `replies`: the id holds the search, or each of its words starts one in the reply."""
    search = storable(search).strip()
    metadata = [(text, f" {folded(' '.join(_values(json.loads(text))))}") for text in _metadata(db, among)]
    conditions = []
    for word in search.split()[:_MOST_WORDS]:
        # The index knows stems, any script and any case, but not half a word that is longer than its stem.
        holding, indexed = db.holding(stems) if (stems := terms(word)[:_MOST_WORDS]) else ("1 = 0", [])
        in_documents = f"key IN (SELECT reply FROM documents WHERE kind IN ? AND {holding})"
        in_questions = f"key IN (SELECT reply FROM documents WHERE kind = ? AND {_STARTS_A_WORD.format('text')})"
        pattern, tagged = f"% {_escaped(word)}%", [text for text, values in metadata if f" {folded(word)}" in values]
        sql = f"({in_documents} OR {_STARTS_A_WORD.format('text')} OR {in_questions} OR metadata IN ?)"
        conditions.append((sql, [[OWN, QUESTION], *indexed, pattern, QUESTION, pattern, tagged]))
    by_words, values = reduce(filters.both, conditions)
    # A stored id follows its tenant's name, which is in quotes.
    starts = [f"{before}{_escaped(search)}%" for before in ("", '%"', "%-", "%/")]
    by_id = " OR ".join(["lower(id) LIKE lower(?) ESCAPE '!'"] * len(starts))
    return f"({by_id} OR {by_words})", [*starts, *values]


def metadata_values(db: Transaction, among: Condition) -> dict[str, list[str]]:
    """For each key that groups replies, its values, spelled as a `where` in an address takes them."""
    found: dict[str, set[str]] = defaultdict(set)
    for text in _metadata(db, among):
        for key, value in json.loads(text).items():
            found[key].update(_values({key: value}))
    keys = sorted(key for key, values in found.items() if 0 < len(values) <= _MOST_VALUES and "=" not in key)
    return {key: sorted(found[key]) for key in keys[:_MOST_KEYS]}


def _metadata(db: Transaction, among: Condition) -> list[str]:
    return [text for (text,) in db.run(f"SELECT DISTINCT metadata FROM replies WHERE {among[0]}", *among[1])]


def _values(metadata: dict[str, Any]) -> Iterator[str]:
    for value in metadata.values():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str | int | float):
                yield item if isinstance(item, str) else json.dumps(item)


def _escaped(text: str) -> str:
    """For LIKE. SQLite lowers only ASCII, so other letters stay as they were typed."""
    lowered = "".join(letter.lower() if letter.isascii() else letter for letter in text)
    return lowered.replace("!", "!!").replace("%", "!%").replace("_", "!_")
