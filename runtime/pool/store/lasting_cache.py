"""A cache that outlasts revisions, for what is costly to work out from documents."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from cachetools import LRUCache

from ...threads.forks import reset_after_fork

T = TypeVar("T")

_MOST_DOCUMENTS = 48_000  # at about 5 KB each


class LastingCache:
    """A value's name must stand for all the texts behind it. Keys alone do not: a restored backup reuses them."""

    def __init__(self) -> None:
        self._values: LRUCache[Hashable, tuple[Any, int]] = LRUCache(_MOST_DOCUMENTS, lambda entry: entry[1])
        self._lock = threading.Lock()
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        if self._lock.locked():  # then the values may be half updated
            self._values, self._lock = LRUCache(_MOST_DOCUMENTS, lambda entry: entry[1]), threading.Lock()
        self._computing: WeakValueDictionary[Hashable, threading.RLock] = WeakValueDictionary()

    def get_or_compute(self, name: Hashable, compute: Callable[[], T], documents: int) -> T:
        """Threads that want one value take turns, so that the requests after an edit do not all do the same work."""
        with self._lock:
            entry = self._values.get(name)
            if entry is not None:
                return entry[0]
            computing = self._computing.setdefault(name, threading.RLock())
        with computing:
            with self._lock:
                entry = self._values.get(name)
            value = compute() if entry is None else entry[0]
            with self._lock:
                self._values[name] = value, documents
        return value
