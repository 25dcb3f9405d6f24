"""Following a pool's revisions, whoever writes them, so that each request gets one consistent `View`."""

import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from ...engine import Engine
from ...errors import PoolError
from ...threads.forks import reset_after_fork
from ..entries import Tags
from ..scope import Scope
from . import filters
from .database import Store, Transaction, find_model, settings, tenant_key
from .hnsw_index import HnswIndex
from .lasting_cache import LastingCache
from .memory_index import MemoryIndex
from .view import Revision, TenantCache, VectorIndex, View
from .work import Work

_CACHED_TENANTS = 32
# A writer works ahead for this many filters, and stops after this many edits that no request has followed.
_FILTERS_AHEAD, _EDITS_AHEAD = 4, 3


class Revisions:
    """Keeps the vector index and the tenants' caches of the newest revision that it has seen."""

    def __init__(self, store: Store, engine: Engine) -> None:
        self.store, self._engine = store, engine
        self._newest = Revision(-1, None, 0, Scope(), _empty_index(store, engine))
        self._caches: OrderedDict[Tags, tuple[Scope, TenantCache]] = OrderedDict()  # least recently used first
        self._lasting = LastingCache()
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    @contextmanager
    def viewing(self, where: Mapping[str, Any]) -> Iterator[View]:
        """Raises `PoolError` if the pool is not indexed for the model, and `InputError` for a bad filter."""
        with self.store.transaction() as db:
            yield self.view_in(db, where)

    def view_in(self, db: Transaction, where: Mapping[str, Any]) -> View:
        stored = settings(db)
        with self._lock:
            revision = self._caught_up(db, stored)
            scope = revision.whole.narrowed(where)
            # A transaction that began before the latest change must not leave what it saw to later requests.
            cache = self._cache_of(scope) if revision.number == stored["revision"] else TenantCache()
        view = View(db, self._engine, revision, stored["revision"], scope, cache, self._lasting)
        view.cached("keys are held", partial(filters.check_keys, db, scope))
        return view

    def views_ahead(self, work: Work) -> list[View]:
        """What the latest requests' filters will see once the work is committed. Only the lasting cache is shared."""
        with self._lock:
            newest, scopes = self._newest, [scope for scope, _ in self._caches.values()]
        if work.revision - newest.number > _EDITS_AHEAD:
            return []
        edited = [scope for scope in scopes if scope.tenant_key is None or scope.tenant in work.tenants]
        revision = replace(newest, number=work.revision, index=None)
        return [
            View(work.db, self._engine, revision, work.revision, scope, TenantCache(), self._lasting)
            for scope in edited[-_FILTERS_AHEAD:]
        ]

    def check(self) -> None:
        with self.store.transaction() as db:
            stored = settings(db)
            with self._lock:
                self._caught_up(db, stored)

    def _cache_of(self, scope: Scope) -> TenantCache:
        if scope.tags not in self._caches:
            self._caches[scope.tags] = scope, TenantCache()
            if len(self._caches) > _CACHED_TENANTS:
                self._caches.popitem(last=False)
        self._caches.move_to_end(scope.tags)
        return self._caches[scope.tags][1]

    def _caught_up(self, db: Transaction, stored: dict[str, int]) -> Revision:
        if self._newest.number < stored["revision"]:
            self._newest = self._read(db, stored)
            self._caches.clear()
        return self._newest

    def _read(self, db: Transaction, stored: dict[str, int]) -> Revision:
        fingerprint = self._engine.manifest.fingerprint
        model = find_model(db, fingerprint)
        if model is None and stored["documents"]:
            raise PoolError(
                f"{self.store.name} is not indexed for the model {fingerprint}; "
                f"run `matcher pool reindex` on it with --model {self._engine.folder.path}"
            )
        index = self._newest.index and self._newest.index.refreshed(db, stored["revision"], model)
        return Revision(stored["revision"], model, stored["documents"], Scope(tenant_key(db)), index)


def _empty_index(store: Store, engine: Engine) -> VectorIndex | None:
    if not engine.manifest.vector_size:
        return None
    return HnswIndex(engine.manifest.vector_size) if store.searches_vectors else MemoryIndex(engine)
