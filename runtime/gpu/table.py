"""Which rows of the device's table hold which reply. The least recently used are evicted first."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from weakref import WeakSet

import numpy as np

# Padding is read from a row that stays zero, and written to one that nothing reads.
ZERO_ROW, SPARE_ROW, RESERVED_ROWS = 0, 1, 2
MISSING = -1

_FREE = 0  # the last-used time of an empty slot
_EVICTED_SHARE = 1 / 8  # of the texts at once, so that evictions are rare


@dataclass(frozen=True, eq=False)
class Pin:
    """Texts that are not evicted as long as this object is referenced."""

    texts: tuple[str, ...]
    rows: int


class TableIndex:
    """Each text has a slot in this index's arrays, so a list of any length takes a few array operations.

    Only one thread may use it at a time.

    Attributes:
        rows: For each slot, its summary's rows, then one for each token, then ZERO_ROW up to the width that all share.
        tokens, truncated: For each slot.
        pins: The pins that are still referenced.
        evictions: How often texts have lost their slots. Slots that were found before it last changed may be stale.
    """

    def __init__(self, rows: int, row_bytes: int, summary_rows: int, token_rows: int) -> None:
        self._rows, self._row_bytes, self._summary_rows = rows, row_bytes, summary_rows
        self._rows_per_slot = summary_rows + token_rows // 4
        slots = rows // self._rows_per_slot
        self.rows = np.zeros((slots, summary_rows + token_rows), np.int32)
        self.tokens, self.truncated = np.zeros(slots, np.int32), np.zeros(slots, bool)
        self.pins: WeakSet[Pin] = WeakSet()
        self.evictions = 0
        self._now = _FREE + 1
        self.clear()

    @property
    def size(self) -> int:
        """The bytes in use on the device."""
        return (self._rows - RESERVED_ROWS - self._free_rows.count) * self._row_bytes

    @property
    def pinned_rows(self) -> int:
        return sum(pin.rows for pin in self.pins)

    def room_for(self, tokens: Sequence[int]) -> int:
        """The rows that texts of these lengths take. A short one counts as a slot's share, as slots run out too."""
        return sum(max(self._summary_rows + count, self._rows_per_slot) for count in tokens)

    def start_batch(self) -> None:
        """No text that is used from now on is evicted before the next batch starts."""
        self._now += 1

    def find(self, texts: Sequence[str]) -> np.ndarray:
        """Each text's slot, or MISSING. Those that are found count as used."""
        slots = np.fromiter(map(self._slots.get, texts, repeat(MISSING)), np.intp, len(texts))
        self.use(slots[slots != MISSING])
        return slots

    def use(self, slots: np.ndarray) -> None:
        self._used[slots] = self._now

    def add(self, texts: Sequence[str], tokens: Sequence[int], truncated: Sequence[bool]) -> np.ndarray:
        """Give slots and rows to distinct texts that have none. The caller writes the rows."""
        needed = np.arange(self.rows.shape[1]) < self._summary_rows + np.array(tokens)[:, None]
        row_count = int(needed.sum())
        while self._free_rows.count < row_count or self._free_slots.count < len(texts):
            if not self._evict():
                raise RuntimeError("one batch holds more texts than the table")
        # The keys live on the host, and a text can be far longer than the part of it that is encoded.
        self._key_bytes += sum(map(sys.getsizeof, texts))
        while self._key_bytes > self._rows * self._row_bytes and self._evict():
            pass
        slots, rows = self._free_slots.take(len(texts)), np.full(needed.shape, ZERO_ROW, np.int32)
        rows[needed] = self._free_rows.take(row_count)
        self.rows[slots], self.tokens[slots], self.truncated[slots] = rows, tokens, truncated
        self.use(slots)
        self._slots.update(zip(texts, slots.tolist(), strict=True))
        self._texts.update(zip(slots.tolist(), texts, strict=True))
        return slots

    def clear(self) -> None:
        self._slots: dict[str, int] = {}
        self._texts: dict[int, str] = {}
        self._used = np.full(len(self.rows), _FREE, np.int64)
        self._free_slots, self._free_rows = _Stack(0, len(self.rows)), _Stack(RESERVED_ROWS, self._rows)
        self._key_bytes = 0
        self.evictions += 1

    def _evict(self) -> bool:
        """Drop some of the least recently used texts. False if this batch uses all of them."""
        for pin in self.pins:
            self.find(pin.texts)
        idle = np.flatnonzero((self._used != _FREE) & (self._used < self._now))
        if not len(idle):
            return False
        slots = idle[np.argsort(self._used[idle], kind="stable")[: 1 + int(len(self._slots) * _EVICTED_SHARE)]]
        for slot in slots.tolist():
            text = self._texts.pop(slot)
            del self._slots[text]
            self._key_bytes -= sys.getsizeof(text)
        rows = self.rows[slots]
        self._free_rows.give_back(rows[rows != ZERO_ROW])
        self._free_slots.give_back(slots)
        self._used[slots] = _FREE
        self.evictions += 1
        return True


class _Stack:
    """The free numbers of a range. It hands out the lowest first, so a table that is seldom full stays compact."""

    def __init__(self, start: int, end: int) -> None:
        self._numbers, self.count = np.arange(end - 1, start - 1, -1, dtype=np.int32), end - start

    def take(self, count: int) -> np.ndarray:
        self.count -= count
        return self._numbers[self.count : self.count + count][::-1].astype(np.intp)

    def give_back(self, numbers: np.ndarray) -> None:
        self._numbers[self.count : self.count + len(numbers)] = numbers
        self.count += len(numbers)
