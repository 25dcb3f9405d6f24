"""Following a pool's revisions, whoever writes them, so that each request gets one consistent `View`."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cachetools import LRUCache

from ...engine import Engine
from ...errors import PoolError
from ...threads.forks import reset_after_fork
from ..entries import Tags
from .database import Store, Transaction, find_model, settings
from .hnsw_index import HnswIndex
from .lasting_cache import LastingCache
from .memory_index import MemoryIndex
from .view import Revision, TenantCache, VectorIndex, View

_CACHED_TENANTS = 32


class Revisions:
    """Keeps the vector index and the tenants' caches of the newest revision that it has seen."""

    def __init__(self, store: Store, engine: Engine) -> None:
        self.store, self._engine = store, engine
        self._newest = Revision(-1, None, 0, None, _empty_index(store, engine))
        self._caches: LRUCache[Tags, TenantCache] = LRUCache(_CACHED_TENANTS)
        self._lasting = LastingCache()
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    @contextmanager
    def viewing(self, tags: Tags) -> Iterator[View]:
        """The pool as it is now. Raises `PoolError` if it is not indexed for the model."""
        with self.store.transaction() as db:
            stored = settings(db)
            with self._lock:
                if self._newest.number < stored["revision"]:
                    self._newest = self._read(db, stored)
                    self._caches.clear()
                revision, cache = self._newest, TenantCache()
                # A transaction that began before the latest change must not leave what it saw to later requests.
                if revision.number == stored["revision"]:
                    cache = self._caches.setdefault(tags, cache)
            yield View(db, self._engine, revision, tags, cache, self._lasting)

    def _read(self, db: Transaction, stored: dict[str, int]) -> Revision:
        fingerprint = self._engine.manifest.fingerprint
        known = find_model(db, fingerprint)
        if not known and stored["documents"]:
            raise PoolError(
                f"{self.store.name} is not indexed for the model {fingerprint}; "
                f"run `matcher pool reindex` on it with --model {self._engine.folder.path}"
            )
        model, calibration = known or (None, None)
        index = self._newest.index and self._newest.index.refreshed(db, stored["revision"], model)
        return Revision(stored["revision"], model, stored["documents"], json.loads(calibration or "null"), index)


def _empty_index(store: Store, engine: Engine) -> VectorIndex | None:
    if not engine.manifest.vector_size:
        return None
    return HnswIndex(engine.manifest.vector_size) if store.searches_vectors else MemoryIndex(engine)
