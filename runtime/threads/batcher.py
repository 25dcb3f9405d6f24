"""Concurrent callers, served in shared batches.

There is no timer. The worker takes whatever waits, so a lone request starts at once and a busy queue batches itself.
"""

import asyncio
import heapq
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, TypeVar

from ..errors import MatcherError, OverloadedError
from .forks import reset_after_fork

Part = TypeVar("Part")
Result = TypeVar("Result")

MAX_QUEUE = 256
# An idle worker ends, so a batcher that was never closed keeps nothing alive.
_IDLE_SECONDS = 5
# What any part costs besides its own cost. Without it, a stream of tiny parts would starve a large one.
_FIXED_COST = 16

# A caller may set this to be told the size of each batch that its requests are in.
batch_observer: ContextVar[Callable[[int], None] | None] = ContextVar("batch_observer", default=None)


@dataclass
class _Request(Generic[Part, Result]):
    parts: Sequence[Part]
    take: Callable[[Result], None] | None
    done: int = 0
    observer: Callable[[int], None] | None = field(default_factory=batch_observer.get)
    results: list[Result] = field(default_factory=list)
    future: Future[list[Result]] = field(default_factory=Future)

    @property
    def next_part(self) -> Part:
        return self.parts[self.done]


class Batcher(Generic[Part, Result]):
    """Runs requests on a thread of its own. A request is a list of parts, and a batch takes at most one of each.

    The queue is fair by cost: parts are taken in the order in which they would finish if all that wait shared the
    worker equally. So a small request overtakes large ones, and equal ones keep their order.

    Args:
        run: Gives a result for each part of a batch. If it raises, each part is run again alone.
        cost: The work in a part.
        budget: The cost at which a batch is closed.
        max_queue: How many requests may wait.
    """

    def __init__(
        self,
        run: Callable[[list[Part]], list[Result]],
        cost: Callable[[Part], int],
        budget: int,
        max_queue: int = MAX_QUEUE,
    ) -> None:
        self._run, self._cost, self._budget, self.max_queue = run, cost, budget, max_queue
        self._closed = False
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[tuple[float, int, _Request[Part, Result]]] = []  # a heap, by finish and then by arrival
        self._arrivals = count()
        self._share = 0.0  # fair queueing's virtual time: the work done so far for each waiting request
        self._worker: threading.Thread | None = None

    @property
    def depth(self) -> int:
        return len(self._waiting)

    def submit(self, parts: Sequence[Part], take: Callable[[Result], None] | None = None) -> Future[list[Result]]:
        """The future of the parts' results. Cancelling it drops the parts that have not started.

        With `take`, that gets each result in order, on the worker's thread, and the future's list is empty.

        Raises `OverloadedError` if the queue is full, and `MatcherError` once it is closed.
        """
        request: _Request[Part, Result] = _Request(parts, take)
        if not parts:
            request.future.set_result([])
            return request.future
        with self._changed:
            if self._closed:
                raise MatcherError("this object is closed; open a new one")
            if len(self._waiting) >= self.max_queue:
                self._waiting = sorted(entry for entry in self._waiting if not entry[-1].future.cancelled())
            if len(self._waiting) >= self.max_queue:
                raise OverloadedError(f"{self.max_queue:,} requests are waiting; try again shortly or raise max_queue")
            self._enqueue(request)
            if self._worker is None:
                self._worker = threading.Thread(target=self._work, name="matcher-batcher", daemon=True)
                self._worker.start()
            self._changed.notify()
        return request.future

    async def ask(self, parts: Sequence[Part], take: Callable[[Result], None] | None = None) -> list[Result]:
        return await asyncio.wrap_future(self.submit(parts, take))

    def close(self) -> None:
        """Finish what was accepted, and take no more."""
        with self._changed:
            self._closed, worker = True, self._worker
            self._changed.notify()
        if worker:
            worker.join()

    def _enqueue(self, request: _Request[Part, Result]) -> None:
        finish = self._share + _FIXED_COST + self._cost(request.next_part)
        heapq.heappush(self._waiting, (finish, next(self._arrivals), request))

    def _work(self) -> None:
        while batch := self._take():
            for observer in {request.observer for request in batch}:
                if observer:
                    observer(len(batch))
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
                    *_, request = heapq.heappop(self._waiting)
                    if not request.future.cancelled():
                        batch.append(request)
                        cost = self._cost(request.next_part)
                        spent += cost
                        self._share += (_FIXED_COST + cost) / (len(self._waiting) + len(batch))
        return batch

    def _serve(self, batch: list[_Request[Part, Result]]) -> None:
        try:
            served = list(zip(batch, self._run([request.next_part for request in batch]), strict=True))
        except BaseException as error:  # a panic in a Rust library is no Exception, and must reach its caller
            if len(batch) > 1:
                for request in batch:  # retry each alone, so that only the faulty one fails
                    self._serve([request])
            else:
                with suppress(InvalidStateError):
                    batch[0].future.set_exception(error)
            return
        for request, result in served:
            (request.take or request.results.append)(result)
            request.done += 1
            if request.done < len(request.parts):
                with self._changed:
                    self._enqueue(request)
            else:
                with suppress(InvalidStateError):  # its caller cancelled it meanwhile
                    request.future.set_result(request.results)


def call_queue(max_queue: int) -> Batcher[Callable[[], Result], Result]:
    """The same bounded queue, for work that has nothing to share: each part is a function to call."""
    return Batcher(lambda calls: [call() for call in calls], lambda call: 1, 1, max_queue)
