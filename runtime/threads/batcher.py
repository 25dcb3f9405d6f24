"""Concurrent callers, served in shared batches.

There is no timer. The worker takes whatever waits, so a lone request starts at once and a busy queue batches itself.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from matcher.runtime.errors import MatcherError, OverloadedError
from matcher.runtime.threads.forks import reset_after_fork

Part = TypeVar("Part")
Result = TypeVar("Result")

MAX_QUEUE = 256
# An idle worker ends, so a batcher that was never closed keeps nothing alive.
_IDLE_SECONDS = 5


@dataclass
class _Request(Generic[Part, Result]):
    parts: Sequence[Part]
    results: list[Result] = field(default_factory=list)
    future: Future[list[Result]] = field(default_factory=Future)

    @property
    def next_part(self) -> Part:
        return self.parts[len(self.results)]


class Batcher(Generic[Part, Result]):
    """A request is a list of parts. A batch takes one part of each, so small requests pass a huge one."""

    def __init__(
        self,
        run: Callable[[list[Part]], list[Result]],
        cost: Callable[[Part], int],
        budget: int,
        max_queue: int = MAX_QUEUE,
    ) -> None:
        self._run, self._cost, self._budget, self.max_queue = run, cost, budget, max_queue
        self.on_batch: Callable[[int], None] = lambda size: None
        self._closed = False
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[_Request[Part, Result]] = deque()
        self._worker: threading.Thread | None = None

    @property
    def depth(self) -> int:
        return len(self._waiting)

    def submit(self, parts: Sequence[Part]) -> Future[list[Result]]:
        """Cancelling the future drops the parts that have not started."""
        request: _Request[Part, Result] = _Request(parts)
        if not parts:
            request.future.set_result([])
            return request.future
        with self._changed:
            if self._closed:
                raise MatcherError("this object is closed; open a new one")
            if len(self._waiting) >= self.max_queue:
                self._waiting = deque(other for other in self._waiting if not other.future.cancelled())
            if len(self._waiting) >= self.max_queue:
                raise OverloadedError(f"{self.max_queue:,} requests are waiting; try again shortly or raise max_queue")
            self._waiting.append(request)
            if self._worker is None:
                self._worker = threading.Thread(target=self._work, name="matcher-batcher", daemon=True)
                self._worker.start()
            self._changed.notify()
        return request.future

    async def ask(self, parts: Sequence[Part]) -> list[Result]:
        return await asyncio.wrap_future(self.submit(parts))

    def close(self) -> None:
        """Finish what was accepted, and take no more."""
        with self._changed:
            self._closed, worker = True, self._worker
            self._changed.notify()
        if worker:
            worker.join()

    def _work(self) -> None:
        while batch := self._take():
            self.on_batch(len(batch))
            self._serve(batch)

    def _take(self) -> list[_Request[Part, Result]]:
        batch: list[_Request[Part, Result]] = []
        with self._changed:
            while not batch:
                self._changed.wait_for(lambda: self._waiting or self._closed, _IDLE_SECONDS)
                if not self._waiting:
                    self._worker = None
                    break
                spent = 0
                while self._waiting and spent < self._budget:
                    request = self._waiting.popleft()
                    if not request.future.cancelled():
                        batch.append(request)
                        spent += self._cost(request.next_part)
        return batch

    def _serve(self, batch: list[_Request[Part, Result]]) -> None:
        try:
            served = list(zip(batch, self._run([request.next_part for request in batch]), strict=True))
        except BaseException as error:  # a panic in a Rust library is no Exception, and its caller must hear of it
            if len(batch) > 1:
                for request in batch:  # find the culprit, and spare its neighbours
                    self._serve([request])
            else:
                with suppress(InvalidStateError):
                    batch[0].future.set_exception(error)
            return
        for request, result in served:
            request.results.append(result)
            if len(request.results) < len(request.parts):
                with self._changed:
                    self._waiting.append(request)
            else:
                with suppress(InvalidStateError):  # its caller left meanwhile
                    request.future.set_result(request.results)


def call_queue(max_queue: int) -> Batcher[Callable[[], Result], Result]:
    """The same bounded queue, for work that has nothing to share: each part is a function to call."""
    return Batcher(lambda calls: [call() for call in calls], lambda call: 1, 1, max_queue)
