"""What the routes share."""

import asyncio
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

from fastapi import HTTPException
from fastapi import Request as HttpRequest

from matcher.runtime.checks import check_count, check_range
from matcher.runtime.errors import InputError
from matcher.runtime.matcher import engine_of
from matcher.runtime.pool.batches import Replied
from matcher.runtime.pool.pool import Pool, ask, backend_of
from matcher.runtime.pool.request import Request
from matcher.runtime.pool.traffic.recording import Decision, Names, Retention, record
from matcher.runtime.results import Ranked
from matcher.runtime.threads.batcher import Batcher, batch_observer
from matcher.runtime.threads.deadlines import Deadline
from matcher.serve.access import Keys
from matcher.serve.admission import LARGE_BODY_BYTES
from matcher.serve.metrics import Metrics
from matcher.serve.recorder import Recorder
from matcher.serve.request_log import note, note_counts
from matcher.serve.served import Served
from matcher.serve.upstream import UpstreamSettings

T = TypeVar("T")

IMPORT_ROUTE = "/v1/import"
_IMPORT_FACTOR = 16  # a file may be this many times as large as another body


@dataclass(frozen=True)
class Settings:
    keys: Keys
    max_candidates: int
    max_body_bytes: int
    timeout: float
    upstream: UpstreamSettings | None = None
    recording: Retention | None = None

    def __post_init__(self) -> None:
        check_count(self.max_candidates, "max_candidates")
        check_count(self.max_body_bytes, "max_body_bytes")
        check_range(self.timeout, "timeout", 0.001)

    def body_limit(self, route: str) -> int:
        return self.max_body_bytes * (_IMPORT_FACTOR if route == IMPORT_ROUTE else 1)


class _Task(NamedTuple):
    work: Callable[[Pool], Any]
    size: int
    deadline: Deadline


class PoolQueue:
    """Runs work on the stored replies on one thread, so that however much of it waits, it holds one connection."""

    def __init__(self, service: "Service") -> None:
        self._service, self._settings = service, service.settings
        self._tasks: Batcher[_Task, Any] = Batcher(self._start, lambda task: task.size, 1, service.max_open)
        self._running: _Task | None = None

    async def run(self, work: Callable[[Pool], T], size: int = 1, seconds: float | None = None) -> T:
        """The result of `work(pool)`. Work of a small `size`, such as the bytes of an edit, overtakes larger work.

        If the request is cancelled, by its deadline or a hang-up, an edit is rolled back. One that has begun to commit
        is waited for instead, so that its client gets the real result. Raises 403 on a server without a key.
        Work that has been handed over has no request's deadline, but `seconds`, after which this raises 504.
        """
        if not self._settings.keys.are_set:
            raise HTTPException(403, "these routes are off until the server has an API key; set MATCHER_API_KEY")
        if seconds is not None:
            try:
                async with asyncio.timeout(seconds):
                    return await self._run(work, size, Deadline(seconds))
            except TimeoutError:
                raise HTTPException(504, f"the work was not done in {seconds:g} s, and nothing was stored") from None
        return await self._run(work, size, Deadline(self._settings.timeout))

    async def _run(self, work: Callable[[Pool], T], size: int, deadline: Deadline) -> T:
        required(self._service.current.pool)
        task = _Task(work, max(size, 1), deadline)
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
            results.exception()  # or asyncio would log it as never retrieved
            raise HTTPException(504, "the edit held up smaller ones for too long, and was not stored; send it in parts")
        return (await results)[0]

    def _start(self, tasks: list[_Task]) -> list[Any]:
        (task,) = tasks
        self._running = task
        try:
            with self._service.use() as served:
                return [task.deadline.run(partial(task.work, required(served.pool)))]
        finally:
            self._running = None

    def _make_way_for(self, waiting: _Task) -> None:
        """Roll back a large edit that is in a small one's way. It could otherwise use up all of that one's time."""
        running = self._running
        if running and waiting.size <= LARGE_BODY_BYTES < running.size:
            running.deadline.settle("abandoned")


class Service:
    """A request that runs the model takes it with `use`. Read `current` only where no `await` follows."""

    def __init__(self, served: Served, settings: Settings) -> None:
        if served.pool is None and (settings.upstream or settings.recording):
            raise InputError("--upstream and --record are for a pool's answers; name the pool with --pool")
        self.current, self.settings, self.metrics = served, settings, Metrics()
        self.recorder = Recorder(self._record, self.metrics.count_recordings)
        self.max_open = engine_of(served.matcher).batcher.max_queue  # requests on one route
        self._released = threading.Condition()
        # Separate queues, so that neither an edit that waits for the write lock nor a long export holds up a listing.
        self.reads, self.edits, self.exports, self.surveys = (PoolQueue(self) for _ in range(4))

    @contextmanager
    def use(self) -> Iterator[Served]:
        """What is being served. A reload does not close it before the block ends."""
        with self._released:
            served = self.current
            served.users += 1
        note(fingerprint=served.fingerprint)
        try:
            yield served
        finally:
            with self._released:
                served.users -= 1
                self._released.notify_all()

    def switch(self, new: Served) -> None:
        """Give new requests to `new`."""
        with self._released:
            self.current = new

    def wait_until_unused(self, old: Served) -> None:
        with self._released:
            self._released.wait_for(lambda: not old.users)

    async def rank(self, served: Served, messages: Any, candidates: Any, top_k: int | None) -> list[Ranked]:
        """`Matcher.arank`, within this server's limit, and counted in its metrics and its log."""
        self.check_candidates(candidates)
        token = batch_observer.set(self.metrics.observe_batch)
        try:
            results = await served.matcher.arank(messages, candidates, top_k=top_k)
        finally:
            batch_observer.reset(token)
        note_counts(messages, len(results), candidates=len(candidates))
        return results

    async def reply(
        self, pool: Pool, asked: Request, http: HttpRequest, id: str | None = None, customer: str | None = None
    ) -> Replied:
        """`Pool.areply`, recorded if the server records."""
        replied = await ask(pool, asked)
        # A request for the nearest replies decides nothing, and one with a prefix comes for each keystroke.
        if self.settings.recording and asked.min_probability != 0 and not asked.prefix:
            chat = http.headers.get("x-conversation-id", "").encode("latin-1").decode(errors="replace")
            names = Names(id or f"recorded-{secrets.token_hex(12)}", chat or None, customer or None)
            self.recorder.add(Decision.of(names, asked, *replied))
        return replied

    def _record(self, decisions: Sequence[Decision]) -> int:
        assert self.settings.recording
        with self.use() as served:
            return record(backend_of(required(served.pool)).store, decisions, self.settings.recording)

    def check_candidates(self, candidates: object) -> None:
        if isinstance(candidates, list | dict) and len(candidates) > self.settings.max_candidates:
            raise InputError(
                f"there are {len(candidates):,} candidates, over the limit of {self.settings.max_candidates:,}; "
                "send fewer, or start the server with a higher --max-candidates"
            )


def required(pool: Pool | None) -> Pool:
    if pool is None:
        raise HTTPException(404, "this server has no reply pool; start it with --pool")
    return pool
