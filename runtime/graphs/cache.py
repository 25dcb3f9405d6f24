"""One least-recently-used cache for everything that the plans keep, under one budget of bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from ..threads.forks import reset_after_fork

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

# An entry's key, array headers and places in the cache's own tables.
_ENTRY_BYTES = 800


@dataclass
class Counts:
    """Work done so far. Unlike times, these are the same on every machine."""

    graph_runs: int = 0
    cells: int = 0  # pairs of a turn's and a reply's token that were matched, padding included
    cache_hits: int = 0
    cache_misses: int = 0
    encoded: int = 0  # texts that a GPU's plan has encoded, besides the turns that each tile does
    bytes_sent: int = 0  # to a GPU
    waits: int = 0  # for a GPU


class SizedCache(Protocol):
    """What can be asked of any plan's cache."""

    @property
    def size(self) -> int:
        """The bytes that it holds."""

    def clear(self) -> None: ...


class Cache:
    """Threads can share it. It looks up a request's hundreds of keys in a tenth of the time that cachetools takes."""

    def __init__(self, budget: int, counts: Counts) -> None:
        self._budget, self._counts = budget, counts
        self._start()
        reset_after_fork(self)

    @property
    def size(self) -> int:
        return self._size

    def get(self, keys: Iterable[Hashable]) -> list[Any]:
        """The value of each key, or None."""
        values: list[Any] = []
        misses = 0
        with self._lock:
            for key in keys:
                entry = self._entries.get(key)
                if entry:
                    self._entries.move_to_end(entry[2])  # the stored key is found without comparing its texts
                    values.append(entry[0])
                else:
                    misses += 1
                    values.append(None)
            self._counts.cache_misses += misses
            self._counts.cache_hits += len(values) - misses
        return values

    def get_or_make(self, keys: Sequence[Key], make: Callable[[list[Key]], Iterable[tuple[Value, int]]]) -> list[Value]:
        """The value of each key. `make` gets the missing keys, each once, and gives each one's value and bytes."""
        values = self.get(keys)
        missing = {key: None for key, value in zip(keys, values, strict=True) if value is None}
        if missing:
            made = dict(zip(missing, make(list(missing)), strict=True))
            self.put((key, value, size) for key, (value, size) in made.items())
            values = [made[key][0] if value is None else value for key, value in zip(keys, values, strict=True)]
        return values

    def put(self, entries: Iterable[tuple[Hashable, Any, int]]) -> None:
        """Keep each (key, value, bytes), and evict the least recently used entries to make room."""
        with self._lock:
            for key, value, payload in entries:
                size = payload + _ENTRY_BYTES
                if size > self._budget:
                    continue
                replaced = self._entries.pop(key, None)
                if replaced:
                    self._size -= replaced[1]
                while self._size + size > self._budget:
                    _, (_, evicted, _) = self._entries.popitem(last=False)
                    self._size -= evicted
                self._entries[key] = value, size, key
                self._size += size

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._size = 0

    def after_fork(self) -> None:
        if self._lock.locked():  # a thread was halfway through a change
            self._start()

    def _start(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[Hashable, tuple[Any, int, Hashable]] = OrderedDict()  # least recently used first
        self._size = 0
