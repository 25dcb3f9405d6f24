"""What the routes share."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

from fastapi import HTTPException

from matcher.runtime.errors import InputError
from matcher.runtime.matcher import Matcher
from matcher.runtime.pool.pool import Pool
from matcher.runtime.results import Ranked
from matcher.runtime.threads.batcher import Batcher, batch_observer
from matcher.runtime.threads.deadlines import Deadline
from matcher.serve.admission import LARGE_BODY_BYTES
from matcher.serve.metrics import Metrics

T = TypeVar("T")


@dataclass(frozen=True)
class Settings:
    api_key: str | None
    max_candidates: int
    max_body_bytes: int
    max_open: int  # requests on one route
    timeout: float


class _Task(NamedTuple):
    work: Callable[[], Any]
    size: int
    deadline: Deadline


class PoolQueue:
    """Runs work on the stored replies on one thread, so that however much of it waits, it holds one connection."""

    def __init__(self, pool: Pool | None, settings: Settings) -> None:
        self._pool, self._settings = pool, settings
        self._tasks: Batcher[_Task, Any] = Batcher(self._start, lambda task: task.size, 1, settings.max_open)
        self._running: _Task | None = None

    async def run(self, work: Callable[[Pool], T], size: int = 1) -> T:
        """The result of `work(pool)`. Work of a small `size`, such as the bytes of an edit, passes larger work.

        If the request is cancelled, by its deadline or a hang-up, an edit is rolled back. One that has begun to commit
        is waited for instead, so that its client hears the truth. Raises 403 on a server without a key.
        """
        if self._settings.api_key is None:
            raise HTTPException(403, "these routes are off until the server has an API key; set MATCHER_API_KEY")
        deadline = Deadline(self._settings.timeout)
        task = _Task(partial(work, required(self._pool)), max(size, 1), deadline)
        results = asyncio.wrap_future(self._tasks.submit([task]))
        try:
            await asyncio.wait([results], timeout=self._settings.timeout / 2)  # if cancelled, it leaves the work alone
            if not results.done():
                self._make_way_for(task)
                await asyncio.wait([results])
        except asyncio.CancelledError:
            if deadline.settle("abandoned"):
                results.cancel()
                raise
        if deadline.abandoned:
            results.exception()  # or asyncio would log it as unheard
            raise HTTPException(504, "the edit held up smaller ones for too long, and was not stored; send it in parts")
        return (await results)[0]

    def _start(self, tasks: list[_Task]) -> list[Any]:
        (task,) = tasks
        self._running = task
        try:
            return [task.deadline.run(task.work)]
        finally:
            self._running = None

    def _make_way_for(self, waiting: _Task) -> None:
        """Roll back a large edit that is in a small one's way. It could otherwise use up all of that one's time."""
        running = self._running
        if running and waiting.size <= LARGE_BODY_BYTES < running.size:
            running.deadline.settle("abandoned")


class Service:
    def __init__(self, matcher: Matcher, pool: Pool | None, settings: Settings) -> None:
        self.matcher, self.pool, self.settings = matcher, pool, settings
        self.metrics = Metrics(matcher)
        # Apart, so that neither an edit that waits for the write lock nor a long export holds up a listing.
        self.reads, self.edits, self.exports = (PoolQueue(pool, settings) for _ in range(3))

    async def rank(self, messages: Any, candidates: Any, top_k: int | None) -> list[Ranked]:
        """`Matcher.arank`, within this server's limit and counted in its metrics."""
        self.check_candidates(candidates)
        token = batch_observer.set(self.metrics.batch_sizes.observe)
        try:
            return await self.matcher.arank(messages, candidates, top_k=top_k)
        finally:
            batch_observer.reset(token)

    def check_candidates(self, candidates: object) -> None:
        if isinstance(candidates, list) and len(candidates) > self.settings.max_candidates:
            raise InputError(
                f"there are {len(candidates):,} candidates, over the limit of {self.settings.max_candidates:,}; "
                "send fewer, or start the server with a higher --max-candidates"
            )


def required(pool: Pool | None) -> Pool:
    if pool is None:
        raise HTTPException(404, "this server has no reply pool; start it with --pool")
    return pool
