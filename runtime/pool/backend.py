"""A pool's working parts: the internal interface that `Pool`, the commands, the server and evaluation share."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from matcher.runtime.engine import Engine
from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.pool import migration
from matcher.runtime.pool.memory_index import MemoryIndex
from matcher.runtime.pool.mirror import Mirror
from matcher.runtime.pool.retrieval import Retriever
from matcher.runtime.pool.sqlite import SqliteStore
from matcher.runtime.pool.store import CannotWriteError, Store, Transaction
from matcher.runtime.pool.writer import Progress, Writer
from matcher.runtime.threads.deadlines import before_commit
from matcher.runtime.threads.forks import reset_after_fork

logger = logging.getLogger(__name__)


class _Parts(NamedTuple):
    """They are replaced together, since a retriever remembers what it has read from its store."""

    source: Store
    readable: Store  # the source, or a mirror of it
    retriever: Retriever


class PoolBackend:
    """Fetch `store`, `source` and `retriever` for each use: they change if the pool is migrated or replaced."""

    def __init__(self, store: Store, matcher: Matcher) -> None:
        self.name, self.matcher, self.engine = store.name, matcher, engine_of(matcher)
        self.progress: Progress = lambda done, total: None
        self._parts = _parts(store, store, self.engine)
        self._closed = False
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._reopening = threading.Lock()

    @property
    def source(self) -> Store:
        """The database itself, which may be of an older format."""
        return self._opened().source

    @property
    def store(self) -> Store:
        """Where to read the pool."""
        return self._current().readable

    @property
    def retriever(self) -> Retriever:
        return self._current().retriever

    def migrate(self) -> None:
        """Migrate the pool if that is due. If it cannot be written, read it through a mirror until someone has."""
        self._parts = _migrated(self._parts.source, self.engine)

    def check(self) -> None:
        """Raises `PoolError` unless the pool can be read, and is indexed for the model."""
        parts = self._current()
        with parts.readable.transaction() as db:
            parts.retriever.view(db)

    @contextmanager
    def writing(self) -> Iterator[tuple[Transaction, Writer]]:
        """One transaction, which commits unless the block raises."""
        source = self.source
        with source.transaction(write=True) as db:
            writer = migration.start_writing(source, db, self.engine, self.progress)
            yield db, writer
            writer.finish()
            before_commit()

    def close(self) -> None:
        with self._reopening:
            self._closed = True
            source = self._parts.source
            self._parts = _parts(source, source, self.engine)
            source.close()

    def _current(self) -> _Parts:
        parts = self._opened()
        if isinstance(parts.readable, Mirror) and not parts.readable.follow():
            self._parts = parts = _parts(parts.source, parts.source, self.engine)
        return parts

    def _opened(self) -> _Parts:
        """The parts for the file that has the pool's name now."""
        source = self._parts.source
        if isinstance(source, SqliteStore) and source.is_replaced():
            with self._reopening, ExitStack() as on_failure:
                if self._parts.source is source and not self._closed:
                    source.close()
                    new = on_failure.enter_context(closing(SqliteStore(source.path, create=False)))
                    self._parts = _migrated(new, self.engine)
                    on_failure.pop_all()
                    logger.warning("%s was replaced by another file, which is now in use", self.name)
        return self._parts


def _migrated(source: Store, engine: Engine) -> _Parts:
    try:
        migration.migrate(source, engine)
    except CannotWriteError as error:
        logger.warning(
            "the pool must be migrated for this release and cannot be, so replies come from a copy in memory until "
            "`matcher pool reindex` is run where it can be written (%s)",
            error,
        )
        return _parts(source, Mirror(source, engine), engine)
    return _parts(source, source, engine)


def _parts(source: Store, readable: Store, engine: Engine) -> _Parts:
    if isinstance(readable, SqliteStore | Mirror):
        return _Parts(source, readable, Retriever(readable, MemoryIndex(engine), engine))
    from matcher.runtime.pool.hnsw import HnswIndex

    return _Parts(source, readable, Retriever(readable, HnswIndex(engine.manifest.vector_size), engine))
