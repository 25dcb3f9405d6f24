"""A copy in memory of a pool that must be migrated and cannot be, such as one on a read-only replica."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from matcher.runtime.engine import Engine
from matcher.runtime.pool import exporting, importing, migration
from matcher.runtime.pool.entries import read_reply
from matcher.runtime.pool.fork_gate import gate
from matcher.runtime.pool.sqlite import SqliteTransaction, pack_vector
from matcher.runtime.pool.store import Store, Transaction, settings
from matcher.runtime.pool.writer import Writer


class Mirror:
    """A `Store` that holds what its source does, in today's format and indexed for the model. Threads take turns."""

    def __init__(self, source: Store, engine: Engine) -> None:
        self.name, self._source, self._engine = source.name, source, engine
        self._copied = -1  # the source's revision
        self._lock = threading.RLock()
        with gate.holding_forks():
            self._connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
            SqliteTransaction(self._connection).create_tables()

    def follow(self) -> bool:
        """Copy what has changed in the source. Returns False once the source needs no migration."""
        with self._source.transaction() as source:
            if not migration.is_due(source, self._engine):
                return False
            if settings(source)["revision"] <= self._copied:
                return True
        with gate.holding_forks(), self._lock:
            with self.transaction(write=True) as db, self._source.transaction() as source:
                revision = settings(source)["revision"]
                if revision > self._copied:
                    self._copy(source, db)
            self._copied = revision
        return True

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Transaction]:
        with gate.holding_forks(), self._lock:
            self._connection.execute("SAVEPOINT work")  # unlike BEGIN, it nests
            try:
                yield SqliteTransaction(self._connection)
            except BaseException:
                self._connection.execute("ROLLBACK TO work")
                raise
            finally:
                self._connection.execute("RELEASE work")

    def pack(self, vector: np.ndarray) -> bytes:
        return pack_vector(vector)

    def index_vectors(self, db: Transaction, model: int, size: int) -> None:
        """Readers index them in memory."""

    def scrub(self) -> None:
        """It has no files."""

    def close(self) -> None:
        """Its memory is freed with its last reader."""

    def _copy(self, source: Transaction, db: Transaction) -> None:
        changed = [read_reply(record) for record in exporting.reply_records(source, since=self._copied)]
        contents = importing.Contents(replies={reply.id: reply for reply in changed})
        for record in (
            *exporting.chat_records(source),
            *map(exporting.judgement_record, exporting.judgements(source)),
            *exporting.calibration_records(source),
        ):
            contents.read_record(record)
        removed = set(db.run("SELECT id FROM replies")).difference(source.run("SELECT id FROM replies"))
        writer = Writer(self, db, self._engine, lambda done, total: None)
        writer.remove([*contents.replies, *(id for (id,) in removed)])
        importing.load(db, writer, contents, self._engine)
        writer.finish()
