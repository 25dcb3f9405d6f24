"""A pool's working parts: the internal interface that `Pool`, the commands, the server and evaluation share."""

from collections.abc import Iterator
from contextlib import contextmanager

from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.pool import migration
from matcher.runtime.pool.memory_index import MemoryIndex
from matcher.runtime.pool.retrieval import Retriever
from matcher.runtime.pool.sqlite import SqliteStore
from matcher.runtime.pool.store import Store, Transaction
from matcher.runtime.pool.vectors import VectorIndex
from matcher.runtime.pool.writer import Progress, Writer
from matcher.runtime.threads.deadlines import before_commit


class PoolBackend:
    def __init__(self, store: Store, matcher: Matcher) -> None:
        self.store, self.matcher, self.engine = store, matcher, engine_of(matcher)
        index: VectorIndex
        if isinstance(store, SqliteStore):
            index = MemoryIndex(self.engine)
        else:
            from matcher.runtime.pool.hnsw import HnswIndex

            index = HnswIndex(self.engine.manifest.vector_size)
        self.retriever = Retriever(store, index, self.engine)
        self.progress: Progress = lambda done, total: None

    def check(self) -> None:
        """Raises `PoolError` unless the pool can be read, and is indexed for the model."""
        with self.store.transaction() as db:
            self.retriever.view(db)

    @contextmanager
    def writing(self) -> Iterator[tuple[Transaction, Writer]]:
        """One transaction, which commits unless the block raises."""
        with self.store.transaction(write=True) as db:
            writer = migration.start_writing(self.store, db, self.engine, self.progress)
            yield db, writer
            writer.finish()
            before_commit()
