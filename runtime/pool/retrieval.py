"""A reader of a pool: it follows the pool's revisions, and gives each request one consistent state to search."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from cachetools import LRUCache

from matcher.runtime.engine import Engine
from matcher.runtime.errors import PoolError
from matcher.runtime.pool.choice import CEILING, Weights
from matcher.runtime.pool.continuing import Typed, join
from matcher.runtime.pool.history import sent_digests
from matcher.runtime.pool.prefixes import keys_with_prefix
from matcher.runtime.pool.replying import find_replies
from matcher.runtime.pool.request import Request
from matcher.runtime.pool.scope import Narrowing, Scope
from matcher.runtime.pool.search import Search
from matcher.runtime.pool.signals import default_weights, read_weights
from matcher.runtime.pool.store import Store, Transaction, find_model, settings
from matcher.runtime.pool.tenants import Tags
from matcher.runtime.pool.vectors import VectorIndex
from matcher.runtime.results import Reply
from matcher.runtime.threads.forks import reset_after_fork

_MOST_SCOPES = 32


@dataclass(frozen=True)
class View:
    """What a reader keeps between requests, for one revision of the pool."""

    revision: int
    model: int | None
    documents: int
    weights: Weights
    index: VectorIndex | None
    scopes: LRUCache[Tags, Scope] = field(default_factory=lambda: LRUCache(_MOST_SCOPES))


class Retriever:
    def __init__(self, store: Store, index: VectorIndex, engine: Engine) -> None:
        self._store, self._engine = store, engine
        self._view = View(-1, None, 0, {}, index if engine.manifest.vector_size else None)
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._refreshing = threading.Lock()

    def reply(self, request: Request) -> list[Reply]:
        with self.searching(request) as search:
            replies = find_replies(search, request).replies
            typed = Typed.read(request.typed) if len(replies) < request.top_k else None
            if not typed or not search.scope.has_uses(search.db):
                return replies
            rest = typed.request(request)
            search = replace(search, givable=_givable(search.db, search.scope, rest))
            return join(replies, typed, find_replies(search, rest).replies, request)

    @contextmanager
    def searching(self, request: Request) -> Iterator[Search]:
        """One transaction, with all that the steps of replying need."""
        with self._store.transaction() as db:
            revision, view = self._follow(db)
            scope = Scope(request.tags, view.model, view.documents, view.weights)
            # A transaction that began before the latest change must not leave what it saw to later requests.
            if revision == view.revision:
                with self._refreshing:
                    scope = view.scopes.setdefault(request.tags, scope)
            givable = _givable(db, scope, request)
            yield Search(db, scope, self._engine, view.index, givable, request.top_k, request.strategy == "keywords")

    def view(self, db: Transaction) -> View:
        """The pool as it is now, whoever has changed it. Raises PoolError if it is not indexed for the model."""
        return self._follow(db)[1]

    def _follow(self, db: Transaction) -> tuple[int, View]:
        """The revision that a transaction sees, and the view of that or of a later one."""
        current = settings(db)
        revision = current["revision"]
        with self._refreshing:
            if self._view.revision < revision:
                fingerprint = self._engine.manifest.fingerprint
                if not (known := find_model(db, fingerprint)) and current["documents"]:
                    raise PoolError(
                        f"{self._store.name} is not indexed for the model {fingerprint}; "
                        f"run `matcher pool reindex` on it with --model {self._engine.folder.path}"
                    )
                model, calibration = known or (None, None)
                index = self._view.index and self._view.index.refreshed(db, revision, model)
                self._view = View(revision, model, current["documents"], self._weights(calibration), index)
            return revision, self._view

    def _weights(self, calibration: str | None) -> Weights:
        """The pool's own calibration, or else the model's, or else the defaults."""
        weights = default_weights() | read_weights(self._engine.manifest.pool_calibration or {})
        stored = read_weights(json.loads(calibration)) if calibration else {}
        if stored.keys() & weights.keys():  # a signal that is newer than the calibration must not upset it
            weights = dict.fromkeys(weights, 0.0) | {CEILING: 1.0}
        return weights | stored


def _givable(db: Transaction, scope: Scope, request: Request) -> Narrowing:
    among = keys_with_prefix(db, scope, request.prefix, request.filling.values or {}) if request.prefix else None
    sent = list(sent_digests(request.turns)) if request.exclude_sent else []
    if not sent and not request.exclude_ids:
        return Narrowing(among)
    sql = "SELECT key FROM replies WHERE id IN ? UNION SELECT key FROM replies WHERE digest IN ?"
    return Narrowing(among, [key for (key,) in db.run(sql, request.exclude_ids, sent)])
