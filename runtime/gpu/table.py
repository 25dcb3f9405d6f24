"""Which rows of the device's table hold which text. The texts that were used longest ago make room for new ones."""

import sys
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from matcher.runtime.graphs.cache import Counts

Key = tuple[str, str]  # "turn" or "reply", and the text

# Padding is read from a row that stays zero, and written to one that nothing reads.
ZERO_ROW, SPARE_ROW, RESERVED_ROWS = 0, 1, 2


class Stored(NamedTuple):
    rows: np.ndarray  # its summary's, then one for each token, then ZERO_ROW up to the width that all texts share
    tokens: int
    truncated: bool


class TableIndex:
    """Only one thread may use it at a time."""

    def __init__(self, rows: int, row_bytes: int, summary_rows: int, token_rows: int, counts: Counts) -> None:
        self._rows, self._row_bytes, self._counts = rows, row_bytes, counts
        self._summary_rows, self._width = summary_rows, summary_rows + token_rows
        self.clear()

    @property
    def size(self) -> int:
        """The bytes in use on the device."""
        return (len(self._free) - self._free_count) * self._row_bytes

    def find(self, keys: Sequence[Key]) -> dict[Key, Stored]:
        """Those of `keys` that the table holds. They become the last to be evicted."""
        # The keys live on the host, and a text can be far longer than the part of it that is encoded.
        while self._key_bytes > self._rows * self._row_bytes:
            self._evict()
        found = {key: self._texts[key] for key in keys if key in self._texts}
        for key in found:
            self._texts.move_to_end(key)
        self._counts.cache_hits += len(found)
        self._counts.cache_misses += len(keys) - len(found)
        return found

    def add(self, key: Key, tokens: int, truncated: bool) -> Stored:
        """Set rows aside for a text that the table does not hold. The caller writes them."""
        needed = self._summary_rows + tokens
        while self._free_count < needed:
            self._evict()
        self._free_count -= needed
        rows = np.full(self._width, ZERO_ROW, np.int32)
        rows[:needed] = self._free[self._free_count : self._free_count + needed]
        self._texts[key] = stored = Stored(rows, tokens, truncated)
        self._key_bytes += sys.getsizeof(key[1])
        return stored

    def clear(self) -> None:
        self._texts: OrderedDict[Key, Stored] = OrderedDict()
        self._free = np.arange(RESERVED_ROWS, self._rows, dtype=np.int32)  # a stack, of which `_free_count` are left
        self._free_count, self._key_bytes = len(self._free), 0

    def _evict(self) -> None:
        (_, text), stored = self._texts.popitem(last=False)
        freed = self._summary_rows + stored.tokens
        self._free[self._free_count : self._free_count + freed] = stored.rows[:freed]
        self._free_count += freed
        self._key_bytes -= sys.getsizeof(text)
