"""Keeping SQLite connections out of a fork.

A child that inherits a connection believes that it holds the file's locks, and holds none, so its writes can be lost.
A fork therefore waits until no thread is in SQLite, and closes the idle connections.
"""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from ...errors import PoolError

WAIT_SECONDS = 5.0


class Connected(Protocol):
    def disconnect(self) -> None: ...


class ForkGate:
    def __init__(self) -> None:
        self.stores: weakref.WeakSet[Connected] = weakref.WeakSet()
        self._changed = threading.Condition()
        self._users = self._forks = 0
        self._inherited_locks = False

    @contextmanager
    def holding_forks(self) -> Iterator[None]:
        """Wrap every use of SQLite. Raises `PoolError` in a child that was forked in the middle of one."""
        if self._inherited_locks:
            raise PoolError(
                "this process was forked in the middle of a long transaction on a SQLite pool, so it cannot use "
                "SQLite safely; fork before such work begins, or start processes with the `spawn` method"
            )
        with self._changed:
            while self._forks:
                self._changed.wait()
            self._users += 1
        try:
            yield
        finally:
            with self._changed:
                self._users -= 1
                if self._forks:
                    self._changed.notify_all()

    def before_fork(self) -> None:
        self._changed.acquire()
        self._forks += 1
        if not self._inherited_locks and self._changed.wait_for(lambda: not self._users, WAIT_SECONDS):
            for store in list(self.stores):
                store.disconnect()

    def after_fork_in_parent(self) -> None:
        self._forks -= 1
        self._changed.notify_all()
        self._changed.release()

    def after_fork_in_child(self) -> None:
        self._inherited_locks |= self._users > 0
        self._changed, self._forks = threading.Condition(), 0


gate = ForkGate()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=gate.before_fork, after_in_parent=gate.after_fork_in_parent, after_in_child=gate.after_fork_in_child
    )
