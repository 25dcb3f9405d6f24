"""One least-recently-used cache for all that the plans keep, under one budget of bytes."""

import threading
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Protocol

from cachetools import LRUCache

from matcher.runtime.threads.forks import reset_after_fork

# An entry's key, array headers and places in the cache's own tables.
_ENTRY_BYTES = 800


@dataclass
class Counts:
    """Work done so far. Unlike times, these are the same on every machine."""

    graph_runs: int = 0
    cells: int = 0  # pairs of a turn's and a reply's token that were matched, padding included
    cache_hits: int = 0
    cache_misses: int = 0
    encoded: int = 0  # texts that a GPU's plan has encoded


class SizedCache(Protocol):
    """What can be asked of any plan's cache."""

    @property
    def size(self) -> int:
        """The bytes that it holds."""

    def clear(self) -> None: ...


class Cache:
    def __init__(self, budget: int, counts: Counts) -> None:
        self._budget, self._counts = budget, counts
        self._start()
        reset_after_fork(self)

    @property
    def size(self) -> int:
        return int(self._entries.currsize)

    def get(self, keys: Iterable[Hashable]) -> list[Any]:
        """The value of each key, or None."""
        with self._lock:
            entries = [self._entries.get(key) for key in keys]
            misses = entries.count(None)
            self._counts.cache_misses += misses
            self._counts.cache_hits += len(entries) - misses
        return [entry and entry[0] for entry in entries]

    def put(self, entries: Iterable[tuple[Hashable, Any, int]]) -> None:
        """Keep each (key, value, bytes), at the cost of the entries that were used longest ago."""
        with self._lock:
            for key, value, size in entries:
                if size + _ENTRY_BYTES <= self._budget:
                    self._entries[key] = value, size + _ENTRY_BYTES

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()

    def after_fork(self) -> None:
        if self._lock.locked():  # a thread was halfway through a change
            self._start()

    def _start(self) -> None:
        self._lock = threading.Lock()
        self._entries: LRUCache[Hashable, tuple[Any, int]] = LRUCache(self._budget, getsizeof=itemgetter(1))
