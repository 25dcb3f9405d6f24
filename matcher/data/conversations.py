"""Which records belong to one conversation: copies of a chat, exports of it as it grew, and groups cut from it.

Records that share two turns in a row, an opening, or an id and a turn are aligned at that turn. They are one
conversation if they then nearly agree. So a greeting links nothing, since the chats that share it continue differently.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from itertools import accumulate, islice

import numpy as np

from matcher.data.records import Group, Record
from matcher.runtime.text.chats import Chat

# A message may be edited between two exports, so this many equal turns outweigh one that differs.
_AGREEING_PER_DIFFERENCE = 3
_GREETING_BYTES = 32  # unrelated chats may share an opening of up to this size
_WINDOW = 32  # the turns that are compared on each side of the aligned one

# Gives the same number for all records of one conversation.
Key = Callable[[Record], int]


def digest(record: Record) -> int:
    """A hash of a chat's turns, or of a group's context."""
    return Chat(record.turns).digest()


def conversation_keys(*files: Iterable[Record]) -> Key:
    """The key of any record of these files. It is the digest of one of its conversation's records."""
    linker = _Linker()
    for records in files:
        linker.add_file(records)
    linker.link_by_turns()
    linker.link_by_ids()
    keys = {own: linker.root(own) for own, parent in linker.parents.items() if parent != own}

    def key(record: Record) -> int:
        own = digest(record)
        return keys.get(own, own)

    return key


def trained_conversations(records: Iterable[Record], key: Key, trained: Set[int]) -> set[int]:
    """The keys of the conversations that a model was trained on, as they are or before they grew.

    `trained` holds the digests that the model keeps.
    """
    found: set[int] = set()
    grown: dict[int, set[int]] = defaultdict(set)
    for record in records:
        digests = Chat(record.turns).digests()
        if digests[-1] in trained:
            found.add(key(record))
        sizes = accumulate(len(turn.text.encode(errors="replace")) for turn in record.turns)
        for earlier, size in zip(digests[2:-1], islice(sizes, 1, None), strict=False):
            if earlier in trained and size > _GREETING_BYTES:
                grown[earlier].add(key(record))
    # A trained chat that several conversations open with was only a greeting.
    return found.union(*(keys for keys in grown.values() if len(keys) == 1))


class _Linker:
    """A union-find over digests. Turns are kept only as hashes, so that millions fit."""

    def __init__(self) -> None:
        self.parents: dict[int, int] = {}
        self._digests: list[int] = []
        self._turns, self._starts = array("q"), array("q", [0])  # of all records, end to end
        self._anchors, self._places = array("q"), array("q")  # what records may share, and where in `_turns`
        self._ids: list[list[tuple[str, int]]] = []  # for each file, the id and the digest of each chat

    def add_file(self, records: Iterable[Record]) -> None:
        self._ids.append([])
        for record in records:
            own, chat_id = digest(record), record.id if isinstance(record, Chat) else None
            if chat_id is not None:
                self._ids[-1].append((chat_id, own))
            if own not in self.parents:
                self.parents[own] = own
                self._digests.append(own)
                self._add_turns([hash(tuple(text.casefold().split())) for text in _texts(record)], chat_id)

    def link_by_turns(self) -> None:
        anchors = np.asarray(self._anchors)
        order = anchors.argsort()
        edges = np.flatnonzero(np.diff(anchors[order], prepend=0, append=0))
        is_shared = np.diff(edges) > 1
        places, starts = np.asarray(self._places)[order], np.asarray(self._starts)
        for first, last in zip(edges[:-1][is_shared].tolist(), edges[1:][is_shared].tolist(), strict=True):
            holders = (starts.searchsorted(places[first:last], "right") - 1).tolist()
            roots = {self.root(self._digests[holder]) for holder in holders}
            if len(roots) > 1 and self._agree(holders, places[first:last].tolist()):
                self._join(roots)

    def link_by_ids(self) -> None:
        """A chat's id links it too, unless most ids of its file name other chats as well, as row numbers do."""
        named: dict[str, set[int]] = defaultdict(set)
        for chat_id, own in (pair for pairs in self._ids for pair in pairs):
            named[chat_id].add(self.root(own))
        trusted: dict[str, set[int]] = defaultdict(set)
        for pairs in self._ids:
            if 2 * sum(len(named[chat_id]) > 1 for chat_id, _ in pairs) < len(pairs):
                for chat_id, own in pairs:
                    trusted[chat_id].add(own)
        for digests in trusted.values():
            self._join(set(map(self.root, digests)))

    def root(self, own: int) -> int:
        while self.parents[own] != own:
            parent = self.parents[own]
            self.parents[own] = self.parents[parent]
            own = parent
        return own

    def _add_turns(self, turns: list[int], chat_id: str | None) -> None:
        start, opening = len(self._turns), 0
        for position, turn in enumerate(turns):
            opening = hash((opening, turn))
            anchors = [hash((turns[position - 1], turn))] if position else []
            if position > 1:
                anchors.append(opening)
            if chat_id is not None:
                anchors.append(hash((chat_id, turn)))
            self._anchors.extend(anchors)
            self._places.extend([start + position] * len(anchors))
        self._turns.extend(turns)
        self._starts.append(len(self._turns))

    def _agree(self, holders: Sequence[int], places: Sequence[int]) -> bool:
        """Whether the records nearly agree, all together and each with the rest, when aligned at these places."""
        said: dict[int, Counter[int]] = defaultdict(Counter)  # by the distance from the aligned turn
        spans, differences = [], 0
        for holder, place in zip(holders, places, strict=True):
            start, end = max(self._starts[holder], place - _WINDOW), min(self._starts[holder + 1], place + _WINDOW)
            spans.append(range(start - place, end - place))
            for distance, turn in zip(spans[-1], self._turns[start:end], strict=True):
                differences += bool(said[distance]) and turn not in said[distance]
                said[distance][turn] += 1
            if _AGREEING_PER_DIFFERENCE * differences > 2 * _WINDOW:
                return False
        agreed = {distance for distance, turns in said.items() if len(turns) == 1 and turns.total() > 1}
        disputed = {distance for distance, turns in said.items() if len(turns) > 1}
        return len(agreed) >= _AGREEING_PER_DIFFERENCE * differences and all(
            len(agreed.intersection(span)) >= _AGREEING_PER_DIFFERENCE * len(disputed.intersection(span))
            for span in set(spans)
        )

    def _join(self, roots: set[int]) -> None:
        self.parents.update(dict.fromkeys(roots, min(roots)))


def _texts(record: Record) -> list[str]:
    """The texts of the turns and, for a group, of its right reply."""
    texts = [turn.text for turn in record.turns]
    if isinstance(record, Group) and record.labels and 1 in record.labels:
        texts.append(record.candidates[record.labels.index(1)])
    return texts
