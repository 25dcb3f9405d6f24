"""A cache that outlasts revisions, for what is costly to work out from documents."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import LRUCache

from ...threads.forks import reset_after_fork

T = TypeVar("T")

_MOST_DOCUMENTS = 16_000


class LastingCache:
    """A value's name must be made of its documents' keys, which are never used for another text."""

    def __init__(self) -> None:
        self._values: LRUCache[Hashable, tuple[Any, int]] = LRUCache(_MOST_DOCUMENTS, lambda entry: entry[1])
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._lock, self._computing = threading.Lock(), threading.RLock()

    def __call__(self, name: Hashable, compute: Callable[[], T], documents: int) -> T:
        """Threads compute one at a time, so that many requests after an edit do not all do the same work."""
        with self._lock:
            entry = self._values.get(name)
        if entry is None:
            with self._computing:
                with self._lock:
                    entry = self._values.get(name)
                entry = entry or (compute(), documents)
                with self._lock:
                    self._values[name] = entry
        return entry[0]
