"""An open store with its model: what `Pool`, the commands, the server and evaluation share."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from typing import Any

from ..matcher import Matcher, engine_of
from ..threads.deadlines import before_commit
from ..threads.forks import reset_after_fork
from . import faq
from .bound import outdated_bounds
from .store import Lookup, Store, View, Writer, migrations, reading
from .store.recordings import Recordings
from .store.revisions import Revisions
from .store.sqlite import SqliteStore
from .store.work import Progress, Work

logger = logging.getLogger(__name__)


class _RollBack(Exception):
    pass


class PoolBackend:
    def __init__(self, store: Store, matcher: Matcher) -> None:
        self.name, self.matcher, self.engine = store.name, matcher, engine_of(matcher)
        self.progress: Progress = lambda done, total: None
        self._revisions = Revisions(store, self.engine)
        self._closed = False
        self._warned_of: set[str] = set()
        self._written = threading.local()
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._reopening = threading.Lock()

    @property
    def store(self) -> Store:
        """Fetch it for each use: it changes if another file is moved to the pool's name."""
        return self._current().store

    def viewing(self, where: Mapping[str, Any]) -> AbstractContextManager[View]:
        """What a reply reads. Raises `PoolError` if the pool cannot be read, or is not indexed for the model."""
        return self._current().viewing(where)

    def reading(self, where: Mapping[str, Any] | None = None) -> AbstractContextManager[Lookup]:
        return reading(self.store, where)

    @contextmanager
    def writing(self, command: str, progress: Progress | None = None) -> Iterator[Writer]:
        """One transaction, which commits unless the block raises. The history shows it under the name of `command`."""
        store = self.store
        with store.transaction(write=True) as db:
            work = migrations.start_writing(db, self.engine, progress or self.progress, command)
            yield Writer(work)
            work.finish()
            Recordings(Lookup(db)).delete_expired()
            outdated = self._outdated_bounds(work)
            if work.documents.may_change_faq:  # requests go on at the old revision meanwhile, so none waits for this
                for view in self._revisions.views_ahead(work):
                    faq.solve_ahead(view)
            before_commit()
        self._written.revision = work.revision
        for name in sorted(outdated - self._warned_of):
            logger.warning("edits have outdated %s; its threshold stays until `pool calibrate --max-wrong`", name)
        self._warned_of |= outdated
        if work.must_scrub:
            store.scrub()

    @contextmanager
    def trying(self, progress: Progress | None = None) -> Iterator[Writer]:
        """A writer whose work is rolled back, a migration too."""
        with suppress(_RollBack), self.store.transaction(write=True) as db:
            yield Writer(migrations.start_writing(db, self.engine, progress or self.progress, "dry run"))
            raise _RollBack

    def last_written(self) -> int:
        """The revision that this thread's last write made."""
        return self._written.revision

    def check(self) -> None:
        """Raises `PoolError` as `viewing` does."""
        self._current().check()

    def close(self) -> None:
        with self._reopening:
            self._closed = True
            store = self._revisions.store
            self._revisions = Revisions(store, self.engine)  # which frees the index
            store.close()

    def _outdated_bounds(self, work: Work) -> set[str]:
        """Those of the tenants that the work was for, in words."""
        whole, names = Lookup(work.db), set()
        for tenant in work.tenants - {""} if whole.scope.tenant_key else [""]:
            for where, bound in outdated_bounds(whole.of_tenant(tenant), self.engine.manifest.fingerprint):
                whose = "".join(f" for {part!r}" for part in (tenant, where) if part)
                names.add(f"the bound of {100 * bound.max_wrong:g}% wrong answers{whose}")
        return names

    def _current(self) -> Revisions:
        store = self._revisions.store
        if isinstance(store, SqliteStore) and store.is_replaced():
            with self._reopening, ExitStack() as on_failure:
                if self._revisions.store is store and not self._closed:
                    store.close()
                    new = on_failure.enter_context(closing(SqliteStore(store.path, create=False)))
                    migrations.migrate(new, self.engine)
                    self._revisions = Revisions(new, self.engine)
                    on_failure.pop_all()
                    logger.warning("%s was replaced by another file, which is now in use", self.name)
        return self._revisions
