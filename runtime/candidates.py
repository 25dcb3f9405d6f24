"""Candidates as callers give them: texts, texts with ids, or a list that was prepared."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .checks import as_list, describe
from .errors import InputError
from .graphs.jobs import Prepared
from .text.messages import read_texts


@dataclass(frozen=True, eq=False, repr=False)
class CandidateList(Sequence[str]):
    """Checked candidates, as a sequence of their texts. One from `Matcher.prepare` also holds their encodings."""

    texts: tuple[str, ...]
    ids: tuple[Hashable, ...] | None = None
    prepared: Prepared | None = None

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: Any) -> Any:
        return self.texts[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)

    def __repr__(self) -> str:
        return f"<{len(self.texts):,} candidates>"


# Texts; texts by their ids; objects with an "id" and a "text"; or what `Matcher.prepare` returned.
Candidates = Sequence[str] | Mapping[Any, str] | Sequence[Mapping[str, Any]]


def read_candidates(candidates: object, limit: int, max_characters: int) -> CandidateList:
    """Raises `InputError` for candidates that are malformed, or over a limit."""
    if type(candidates) is CandidateList:  # a test for an abstract class is slow
        _check_number(len(candidates.texts), limit)
        return candidates
    ids = None
    if not isinstance(candidates, list) and isinstance(candidates, Mapping):
        ids, items = tuple(candidates), as_list(candidates.values(), "candidates", "strings")
    else:
        items = as_list(candidates, "candidates", "strings")
    _check_number(len(items), limit)
    if ids is None and items and not isinstance(items[0], str) and isinstance(items[0], Mapping):
        ids, items = _ids_of(items), [item["text"] for item in items]
    return CandidateList(read_texts(items, "candidates", max_characters), ids)


def _check_number(count: int, limit: int) -> None:
    if count > limit:
        raise InputError(
            f"there are {count:,} candidates, over the limit of {limit:,}; send fewer or raise max_candidates"
        )


def _ids_of(items: Sequence[Any]) -> tuple[Hashable, ...]:
    for position, item in enumerate(items):
        if not isinstance(item, dict | Mapping) or item.keys() != {"id", "text"}:
            raise InputError(
                f"candidates[{position}] is {describe(item)}; give only strings, or only {{id, text}} objects"
            )
        if type(item["id"]) not in (str, int):
            raise InputError(
                f"candidates[{position}].id must be a string or a whole number, not {describe(item['id'])}"
            )
    ids = tuple(item["id"] for item in items)
    if len(set(ids)) < len(ids):
        ((repeated, _),) = Counter(ids).most_common(1)
        raise InputError(f"two candidates have one id, {describe(repeated)}; give each its own")
    return ids
