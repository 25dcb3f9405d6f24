"""The deadline of an edit, shared between the thread that makes it and the request that waits for it.

A thread cannot be cancelled, so the two agree instead: either the request gives up and the edit is rolled back, or the
edit commits and the request waits to report it.
"""

import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal, TypeVar

from ..errors import MatcherError

T = TypeVar("T")


class Deadline:
    """A moment, `seconds` from now, by which an edit must begin to commit."""

    def __init__(self, seconds: float) -> None:
        self.end = time.monotonic() + seconds
        self._lock = threading.Lock()
        self._outcome: Literal["abandoned", "committing"] | None = None

    def run(self, edit: Callable[[], T]) -> T:
        """Call `edit` in this thread, with this as the deadline that `seconds_left` and `before_commit` see."""
        token = _current.set(self)
        try:
            return edit()
        finally:
            _current.reset(token)

    @property
    def abandoned(self) -> bool:
        return self._outcome == "abandoned"

    def settle(self, outcome: Literal["abandoned", "committing"]) -> bool:
        """Whether `outcome` holds. The first side to ask decides."""
        with self._lock:
            self._outcome = self._outcome or outcome
            return self._outcome == outcome


_current: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def seconds_left(default: float) -> float:
    """How long this thread may wait for a lock: until its deadline, or `default` if it has none. Never 0."""
    deadline = _current.get()
    return default if deadline is None else max(deadline.end - time.monotonic(), 0.001)


def stop_if_abandoned() -> None:
    """Between the steps of long work. Raises `MatcherError` if its request has been refused or has hung up."""
    deadline = _current.get()
    if deadline is not None and deadline.abandoned:
        raise MatcherError("the request passed its deadline, and nothing was stored; send it again")


def before_commit() -> None:
    """The last step of a write transaction. Raises as `stop_if_abandoned` does, or else makes the request wait."""
    deadline = _current.get()
    if deadline:
        deadline.settle("committing")
    stop_if_abandoned()
